"""Classifiers: the nearest rows vote for their labels."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from nearkin.core.errors import InputError
from nearkin.estimators.base import Indexed, unless_precomputed
from nearkin.estimators.docstrings import with_shared_parts
from nearkin.estimators.encoding import InputTypeError
from nearkin.estimators.lazy import lazy_for_dask
from nearkin.estimators.supervised import NearestVoting, RadiusVoting, Rule, Voting
from nearkin.estimators.targets import Labels
from nearkin.estimators.training import Training
from nearkin.search import Neighborhoods
from nearkin.vote.tally import ClassVote, Weights

if TYPE_CHECKING:
    from nearkin.explain.result import Explanation


class _Classifier(ClassifierMixin, Voting):
    class_weight: Any

    @property
    def classes_(self) -> Any:
        """The sorted labels; with several outputs, a list of those of each."""
        return _per_output(self._classes)

    @property
    def outputs_2d_(self) -> bool:
        """Whether there are several outputs."""
        return len(self._classes) > 1

    @property
    def _classes(self) -> list[np.ndarray]:
        self._check_fitted()
        labels = self._batches[-1].targets
        return labels.classes

    @unless_precomputed
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The answers are then those of one `fit` on all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array, or list of one per output, optional
            Labels to list in `classes_` before any row has them. New labels need no notice.
        """
        return self._add(X, y, sample_weight, classes=classes)

    @lazy_for_dask
    def predict(self, X: Any) -> np.ndarray:
        """The label with the most votes for each query; on an even vote, the first in `classes_`.

        Parameters
        ----------
        X : table or None
            The queries. None stands for the training rows, each without itself.

        Returns
        -------
        ndarray of shape (queries,) or (queries, outputs)
        """
        batches, count, rule = self._poll(X)
        winners = [np.empty(count, np.intp) for _ in self._votes]
        for found in batches:
            for output, vote in enumerate(self._votes):
                winners[output][found.queries] = self._winners(vote, found, rule)
        labels = [self._labels(codes, output) for output, codes in enumerate(winners)]
        return labels[0] if len(labels) == 1 else np.stack(labels, axis=1)

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`.

        Parameters
        ----------
        X : table or None
            The queries. None stands for the training rows, each without itself.

        Returns
        -------
        ndarray of shape (queries, classes), or a list of one per output
        """
        batches, count, rule = self._poll(X)
        return _per_output(self._probabilities(batches, count, rule))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_targets(self, y: Any, n_rows: int, classes: Any = None) -> Labels:
        labels = Labels.read(y, n_rows)
        if classes is None:
            return labels
        return labels.including([classes] if len(labels.classes) == 1 else classes)

    def _row_weights(self, training: Training) -> np.ndarray | None:
        labels = training.targets
        return labels.weights(self.class_weight, training.sample_weight)

    def _prepare(self, indexed: Indexed) -> None:
        labels = indexed.targets
        self._votes = [
            ClassVote(codes, len(classes), indexed.weights, self.n_jobs)
            for classes, codes in zip(labels.classes, labels.codes.T, strict=True)
        ]

    def _probabilities(
        self, batches: Iterable[Neighborhoods], count: int, rule: Rule
    ) -> list[np.ndarray]:
        tables = [np.empty((count, len(vote.prior))) for vote in self._votes]
        for found in batches:
            for output, table in enumerate(tables):
                table[found.queries] = self._shares(output, found, rule)
        return tables

    def _estimate(
        self, batches: Iterable[Neighborhoods], count: int, rule: Rule, output: int
    ) -> np.ndarray:
        return self._probabilities(batches, count, rule)[output]

    def _shares(self, output: int, found: Neighborhoods, rule: Rule) -> np.ndarray:
        return self._votes[output].probabilities(found, *rule)

    def _winners(self, vote: ClassVote, found: Neighborhoods, rule: Rule) -> np.ndarray:
        return vote.winners(found, *rule)

    def _labels(self, codes: np.ndarray, output: int) -> np.ndarray:
        return self._classes[output][codes]


@with_shared_parts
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

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
        class_weight: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.class_weight = class_weight


@with_shared_parts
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

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
        class_weight: Any = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.class_weight = class_weight

    @property
    def outlier_label_(self) -> list[Any] | None:
        """For each output, the answer for a query with no row within the radius."""
        self._ready()
        return self._outlier_labels

    def _prepare(self, indexed: Indexed) -> None:
        outlier_labels = _outlier_labels(self.outlier_label, indexed.targets, indexed.weights)
        super()._prepare(indexed)
        self._outlier_labels = outlier_labels

    def _shares(self, output: int, found: Neighborhoods, rule: Rule) -> np.ndarray:
        shares, alone = super()._shares(output, found, rule), self._alone(found)
        if alone.any():
            shares[alone] = self._classes[output] == self._outlier(output)
        return shares

    def _winners(self, vote: ClassVote, found: Neighborhoods, rule: Rule) -> np.ndarray:
        return np.where(self._alone(found), -1, vote.winners(found, *rule))

    def _labels(self, codes: np.ndarray, output: int) -> np.ndarray:
        classes = self._classes[output]
        if (codes < 0).any():
            label = self._outlier(output)
            classes = np.append(classes, classes[classes == label] if label in classes else label)
        return classes[codes]

    def _with_outliers(self, explanation: "Explanation", output: int) -> "Explanation":
        answers = [
            answer if answer.neighbors else replace(answer, prediction=self._outlier(output))
            for answer in explanation
        ]
        return replace(explanation, answers=answers)

    def _alone(self, found: Neighborhoods) -> np.ndarray:
        alone = np.diff(found.offsets) == 0
        if self._outlier_labels is None and alone.any():
            raise InputError(
                f"No training row is within {self.radius} of query row "
                f"{found.queries.start + alone.argmax()}, so no class has a vote. Widen the "
                "radius, or set outlier_label."
            )
        return alone

    def _outlier(self, output: int) -> Any:
        label = (self._outlier_labels or [])[output]
        if label not in self._classes[output]:
            warnings.warn(
                f"Some queries have no neighbour and get the label {label!r}. It is not one of "
                "the classes, so all their probabilities are zero.",
                UserWarning,
                stacklevel=5,
            )
        return label


def _per_output(values: list[np.ndarray]) -> Any:
    return values[0] if len(values) == 1 else values


def _outlier_labels(setting: Any, labels: Any, weights: np.ndarray | None) -> list[Any] | None:
    if setting is None:
        return None
    if isinstance(setting, str) and setting == "most_frequent":
        outputs = zip(labels.classes, labels.codes.T, strict=True)
        return [classes.item(np.bincount(codes, weights).argmax()) for classes, codes in outputs]
    chosen = list(setting) if np.iterable(setting) and not isinstance(setting, str) else None
    chosen = [setting] * len(labels.classes) if chosen is None else chosen
    if len(chosen) != len(labels.classes):
        raise InputError(
            f"outlier_label lists {len(chosen)} labels, but y has {len(labels.classes)} outputs."
        )
    for label, classes in zip(chosen, labels.classes, strict=True):
        is_text = isinstance(classes[0], str)
        if np.ndim(label) or (classes.dtype != object and isinstance(label, str) != is_text):
            raise InputTypeError(
                f"outlier_label must be one label like {classes.item(0)!r}, not {label!r}."
            )
    return chosen
