"""A model's score on rows that it has not seen."""

from nearkin.insight.evaluation.held_out import assess
from nearkin.insight.evaluation.new_rows import evaluate
from nearkin.insight.evaluation.probabilities import MEASURE_NAMES
from nearkin.insight.evaluation.result import Evaluation

__all__ = ["MEASURE_NAMES", "Evaluation", "assess", "evaluate"]
