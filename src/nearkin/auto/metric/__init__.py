"""The learned metric, and the ensemble that votes under it."""

from nearkin.auto.metric.ensemble import Ensemble
from nearkin.auto.metric.learning import Learning, learn

__all__ = ["Ensemble", "Learning", "learn"]
