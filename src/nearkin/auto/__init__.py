"""Estimators that take a raw table, and learn how to compare its rows."""

from nearkin.auto.copies import fold_numbers, leave_out_labels
from nearkin.auto.estimators import Assessment, AutoClassifier, AutoRegressor

__all__ = ["Assessment", "AutoClassifier", "AutoRegressor", "fold_numbers", "leave_out_labels"]
