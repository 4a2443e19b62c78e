"""Estimators that take a raw table, and learn how to compare its rows."""

from nearkin.auto.estimators import Assessment, AutoClassifier, AutoEstimator, AutoRegressor
from nearkin.validation.copies import fold_numbers, leave_out_groups

__all__ = [
    "Assessment",
    "AutoClassifier",
    "AutoEstimator",
    "AutoRegressor",
    "fold_numbers",
    "leave_out_groups",
]
