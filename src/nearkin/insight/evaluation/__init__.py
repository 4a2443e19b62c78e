"""A model's score on rows that it has not seen."""

from nearkin.insight.evaluation.probabilities import MEASURE_NAMES
from nearkin.insight.evaluation.result import Evaluation
from nearkin.insight.evaluation.scoring import assess, evaluate

__all__ = ["MEASURE_NAMES", "Evaluation", "assess", "evaluate"]
