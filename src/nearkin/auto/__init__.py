"""Estimators that take a raw table, and learn how to compare its rows."""

from nearkin.auto.assessment import Assessment
from nearkin.auto.estimators import AutoClassifier, AutoEstimator, AutoRegressor
from nearkin.auto.fitting.schemes import HeldOut

__all__ = ["Assessment", "AutoClassifier", "AutoEstimator", "AutoRegressor", "HeldOut"]
