"""Classifiers: the nearest rows vote for their labels."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils import Tags

from nearkin.core.errors import InputError, warn
from nearkin.estimators.base import unless_precomputed
from nearkin.estimators.lazy import lazy_for_dask
from nearkin.estimators.parameters import declared
from nearkin.estimators.supervised import NearestVoting, RadiusVoting, ScoresAccuracy, Voting
from nearkin.explain.result import Explanation
from nearkin.plain.encoding import InputTypeError
from nearkin.plain.model import PlainModel
from nearkin.plain.queries import VotingRows
from nearkin.vote.tally import Weights
from nearkin.vote.targets import Labels


class _Classifier(ScoresAccuracy, Voting):
    """The methods that the k-nearest and the radius classifier share."""

    @property
    def classes_(self) -> Any:
        """The sorted labels; with several outputs, a list of those of each."""
        return _per_output(self._latest.training.targets.classes)

    @property
    def outputs_2d_(self) -> bool:
        """Whether there are several outputs."""
        return isinstance(self.classes_, list)

    @unless_precomputed
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, given as to `fit`. The answers are then those of one `fit` on them all.

        `classes` are labels to list in `classes_` before any row has them, for each output if there
        are several. New labels need no notice.
        """
        return self._add(X, y, sample_weight, classes=classes)

    @lazy_for_dask
    def predict(self, X: Any) -> np.ndarray:
        """Each query's label with the most votes; on an even vote, the first in `classes_`.

        Several outputs get a column each. `X=None` means the training rows, each without itself.
        """
        labels = self._labels(self._voting_rows(X))
        return labels[0] if len(labels) == 1 else np.stack(labels, axis=1)

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`.

        Several outputs give a list of such tables. `X` is as for `predict`.
        """
        return _per_output(self._estimates(self._voting_rows(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_targets(self, y: Any, n_rows: int, classes: Any = None) -> Labels:
        labels = Labels.read(y, n_rows)
        if classes is None:
            return labels
        return labels.including([classes] if len(labels.classes) == 1 else classes)

    def _labels(self, voting: VotingRows) -> list[np.ndarray]:
        classes = voting.queries.model.training.targets.classes
        return list(map(np.take, classes, voting.tally(winners=True)[0]))


@declared
class KNeighborsClassifier(_Classifier, NearestVoting):
    """Predict the label that the k nearest training rows vote for.

    Parameters
    ----------
    {n_neighbors}
    {weights}
    {search}
    {class_weight}

    Attributes
    ----------
    classes_ : ndarray, or list of one per output
        The sorted labels.
    {fitted}

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [7]]).tolist()
    ['a', 'b']
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Weights = "uniform"
    class_weight: Any = None


# imbalanced-learn's CondensedNearestNeighbour and OneSidedSelection ask for an instance of it.
neighbors.KNeighborsClassifier.register(KNeighborsClassifier)


@declared
class RadiusNeighborsClassifier(_Classifier, RadiusVoting):
    """Predict the label that the training rows within a radius vote for.

    Parameters
    ----------
    {radius}
    {weights}
    {search}
    outlier_label : label, list of one per output, or "most_frequent", optional
        The answer for a query with no row within the radius. By default such a query is refused.
    {class_weight}

    Attributes
    ----------
    classes_ : ndarray, or list of one per output
        The sorted labels.
    outlier_label_ : list of one label per output, or None
    {fitted}

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(2, outlier_label="?").fit([[0], [5]], ["a", "b"])
    >>> model.predict([[1], [9]]).tolist()
    ['a', '?']
    """

    radius: float = 1.0
    _: KW_ONLY
    weights: Weights = "uniform"
    outlier_label: Any = None
    class_weight: Any = None

    @property
    def outlier_label_(self) -> list[Any] | None:
        """For each output, the answer for a query with no row within the radius."""
        return self._outlier_labels(self.model_)

    def _read_targets(self, y: Any, n_rows: int, classes: Any = None) -> Labels:
        labels = super()._read_targets(y, n_rows, classes)
        if self.outlier_label is not None:
            _given_labels(self.outlier_label, labels.classes)  # only to check it
        return labels

    def _estimates(self, voting: VotingRows) -> list[np.ndarray]:
        tables, alone = voting.tally()
        for output, (classes, label) in enumerate(self._outliers(voting, alone)):
            tables[output][alone] = classes == label
        return tables

    def _labels(self, voting: VotingRows) -> list[np.ndarray]:
        winners, alone = voting.tally(winners=True)
        choices = list(voting.queries.model.training.targets.classes)
        for output, (classes, label) in enumerate(self._outliers(voting, alone)):
            typed = classes[classes == label] if label in classes else label
            choices[output], winners[output][alone] = np.append(classes, typed), -1
        return list(map(np.take, choices, winners))

    def _explained(self, voting: VotingRows, output: int, limit: int) -> Explanation:
        explanation = super()._explained(voting, output, limit)
        labels = self._outlier_labels(voting.queries.model)
        answers = [
            answer if answer.neighbors or not labels else replace(answer, prediction=labels[output])
            for answer in explanation
        ]
        return replace(explanation, answers=answers)

    def _outliers(self, voting: VotingRows, alone: np.ndarray) -> list[tuple[np.ndarray, Any]]:
        """If any query is `alone`, each output's classes and the label that such a query gets."""
        if not alone.any():
            return []
        model = voting.queries.model
        if (labels := self._outlier_labels(model)) is None:
            raise InputError(
                f"No training row is within {self.radius} of query row {alone.argmax()}, so no "
                "class has a vote. Widen the radius, or set outlier_label."
            )
        outputs = list(zip(model.training.targets.classes, labels, strict=True))
        if unknown := [label for classes, label in outputs if label not in classes]:
            warn(
                f"Some queries have no neighbour and get the label {unknown[0]!r}. It is not one "
                "of the classes, so all their probabilities are zero."
            )
        return outputs

    def _outlier_labels(self, model: PlainModel) -> list[Any] | None:
        if self.outlier_label is None:
            return None
        classes = model.training.targets.classes
        return _given_labels(self.outlier_label, classes) or [
            labels.item(vote.prior.argmax())
            for labels, vote in zip(classes, model.votes, strict=True)
        ]


def _per_output(values: list[np.ndarray]) -> Any:
    return values[0] if len(values) == 1 else values


def _given_labels(setting: Any, outputs: list[np.ndarray]) -> list[Any]:
    """The outlier label for each output's classes; none for "most_frequent"."""
    if isinstance(setting, str) and setting == "most_frequent":
        return []
    several = np.iterable(setting) and not isinstance(setting, str)
    labels = list(setting) if several else [setting] * len(outputs)
    if len(labels) != len(outputs):
        raise InputError(
            f"outlier_label lists {len(labels)} labels, but y has {len(outputs)} outputs."
        )
    for label, classes in zip(labels, outputs, strict=True):
        is_text = isinstance(classes[0], str)
        if np.ndim(label) or (classes.dtype != object and isinstance(label, str) != is_text):
            raise InputTypeError(
                f"outlier_label must be one label like {classes.item(0)!r}, not {label!r}."
            )
    return labels
