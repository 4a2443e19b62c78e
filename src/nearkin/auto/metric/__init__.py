"""The learned metric, and the ensemble that votes under it."""

from nearkin.auto.metric.blending import Learning, learn
from nearkin.auto.metric.committee import Ensemble

__all__ = ["Ensemble", "Learning", "learn"]
