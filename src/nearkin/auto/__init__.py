"""Estimators that take a raw table, and learn how to compare its rows."""

from nearkin.auto.estimators import AutoClassifier, AutoEstimator, AutoRegressor
from nearkin.explain.protocols import Assessment, HeldOut

__all__ = ["Assessment", "AutoClassifier", "AutoEstimator", "AutoRegressor", "HeldOut"]
