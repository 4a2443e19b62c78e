"""A model's score on rows that it has not seen."""

from nearkin.insight.evaluation.scoring import Evaluation, assess, evaluate

__all__ = ["Evaluation", "assess", "evaluate"]
