"""The `scoring` argument: which scores the sweep computes, and how to call the others cheaply."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any, cast

import joblib
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from nearkin.core.errors import InputError
from nearkin.plain.model import PlainModel
from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.tuning.sweep import BINARY_SCORES, CLASS_SCORES, MEAN_SCORES, SCORES
from nearkin.vote.targets import Labels, read_values

SINGLE = "score"  # what `cv_results_` calls a lone score
_MOST_CLASSES_AT_ONCE = 32  # for a score that holds each probability of each row, k and weighting


class Scorers:
    """The scores of a search, by their names in `cv_results_`."""

    def __init__(self, estimator: Any, scoring: Any) -> None:
        self.several = isinstance(scoring, list | tuple | set | Mapping)
        if self.several:
            check_scoring(estimator, scoring)
            given = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
        else:
            given = {SINGLE: scoring}
        self._given = dict(given)
        self.all_named = all(each in (None, *SCORES) for each in given.values())
        self.by_name = {name: check_scoring(estimator, each) for name, each in given.items()}

    def swept(self, model: Any) -> dict[str, str]:
        """The scores that the sweep can compute for a fitted `model`, with its name for each."""
        if not is_classifier(model):
            default, known = "r2", set(MEAN_SCORES)
        elif model.outputs_2d_:
            return {}
        else:
            default, known, classes = "accuracy", set(CLASS_SCORES), model.classes_.tolist()
            if len(classes) == 2:  # scikit-learn's F1 takes the label 1 for the positive class
                known |= set(BINARY_SCORES) - (set() if classes[1] == 1 else {"f1"})
            elif len(classes) > _MOST_CLASSES_AT_ONCE:
                known.remove("roc_auc_ovr")
        names = {name: default if each is None else each for name, each in self._given.items()}
        return {
            name: each for name, each in names.items() if isinstance(each, str) and each in known
        }

    def needs_pipeline(self, name: str) -> bool:
        """Whether this is a user's own function, which may look at more than the predictions."""
        return not type(self.by_name[name]).__module__.startswith("sklearn.metrics")

    def call(self, name: str, model: Any, X: Any, y: Any, weights: Any) -> dict[str, float]:
        """One scorer's result. A lone function may give several scores."""
        scorer = self.by_name[name]
        if weights is not None and self._takes_weights(name):
            result = scorer(model, X, y, sample_weight=weights)
        else:
            result = scorer(model, X, y)
        scores = result if isinstance(result, Mapping) and not self.several else {name: result}
        try:
            return {key: float(score) for key, score in scores.items()}
        except (TypeError, ValueError):
            raise InputError(
                f"The scorer {scorer!r} must return a number, not {result!r}."
            ) from None

    def _takes_weights(self, name: str) -> bool:
        scorer = self.by_name[name]
        if self.needs_pipeline(name):
            return "sample_weight" in signature(scorer).parameters
        return "sample_weight" in scorer.get_metadata_routing().score.requests


def truth_for(model: Any, y: Any) -> np.ndarray:
    """`y` as the sweep takes it. Labels that `model` has not met get codes after its own."""
    if not is_classifier(model):
        return read_values(y, np.shape(y)[0])
    labels = Labels.read(y, np.shape(y)[0])
    codes = {label: code for code, label in enumerate(model.classes_.tolist())}
    known = [codes.setdefault(label, len(codes)) for label in labels.classes[0].tolist()]
    return np.array(known)[labels.codes[:, 0]]


def remembering(model: PlainModel, most: int) -> PlainModel:
    """The model with an index that answers repeated queries from one search for `most` rows."""
    return replace(model, index=cast(Index, _RememberingIndex(model.index, most)))


class _RememberingIndex:
    """An index that caches its last search, so that a scorer's calls for each setting share it.

    A scorer gets a real estimator and may ask it anything, so all else goes to the real index.
    """

    def __init__(self, index: Index, most: int) -> None:
        self._index = index
        self._most = min(most, index.n_rows)
        self._last: tuple[Any, list[Neighborhoods]] = (None, [])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._index, name)

    def neighborhoods(
        self, Q: Any, k: int, leave_out: LeaveOut | None = None
    ) -> Iterator[Neighborhoods]:
        if leave_out is not None or k > self._most:
            return self._index.neighborhoods(Q, k, leave_out)
        return self._recall(self._index.neighborhoods, Q, self._most)

    def within(
        self, Q: Any, radius: Any, leave_out: LeaveOut | None = None
    ) -> Iterator[Neighborhoods]:
        if leave_out is not None or np.ndim(radius):
            return self._index.within(Q, radius, leave_out)
        return self._recall(self._index.within, Q, radius)

    def _recall(self, search: Any, Q: Any, extent: float) -> Iterator[Neighborhoods]:
        question = search, extent, joblib.hash(Q)
        if question != self._last[0]:
            self._last = question, list(search(Q, extent))
        return iter(self._last[1])
