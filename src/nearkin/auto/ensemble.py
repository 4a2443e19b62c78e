"""The learned model: stages 2 to 4 together, how they are learned, and how they answer.

To follow `fit`, start at `Learner`. To follow `predict`, start at `LearnedReferenceSet.estimate`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.blend import Blend
from nearkin.auto.estimates import Estimates, Votes, concatenate, take
from nearkin.auto.gam.cross_fitting import ALL_FOLDS, GamFit, fit_gam
from nearkin.auto.heads import Head
from nearkin.auto.metric.embedding import MeanMetric, Member, merged
from nearkin.auto.metric.inputs import Inputs
from nearkin.auto.metric.nca import learn_members
from nearkin.auto.training_set import Shares, TrainingSet
from nearkin.auto.vote import Committee, LocalVote
from nearkin.core import progress
from nearkin.core.codec import Floats, Integers, require
from nearkin.core.threads import run_all
from nearkin.kernels.learning.float_lanes import LANES
from nearkin.kernels.learning.local_fit import TILE
from nearkin.search import Index, LeaveOut
from nearkin.table.encoded import Encoded
from nearkin.validation.duplicates import equal_rows

_MOSTLY_DISTINCT = 0.55  # of the rows; with fewer distinct ones, repeats are learned from once
_HEAVIEST_REPEAT = 3  # times the weight of the median one


@dataclass(frozen=True, eq=False)
class Members:
    """The learned metric: the members of every family, and how they search and fit."""

    inputs: Inputs
    members: list[Member]  # family by family, each learned without one fold
    merges: bool  # whether each family's members answer as one
    shortlist: Annotated[int, Integers(least=1)]
    n_close: Annotated[int, Integers(least=1)]
    faint_axis: Annotated[float, Floats(least=0)]

    @classmethod
    def learn(cls, fit: GamFit, effort: float) -> Self:
        training, inputs = fit.training, Inputs.fit(fit)
        shortlist = min(recipe.SHORTLIST, int(recipe.MOST_VOTING * training.fewest_others))
        members = learn_members(fit, inputs, shortlist, effort)
        merges = len(training) >= recipe.MERGED_ROWS
        return cls(inputs, members, merges, shortlist, training.task.n_close, recipe.FAINT_AXIS)

    @property
    def n_folds(self) -> int:
        return len(self.inputs.encodings) - 1

    @cached_property
    def whole(self) -> Committee:
        """The committee that answers for new rows."""
        members, size = self.members, self.n_folds
        if self.merges:
            members = [merged(members[at : at + size]) for at in range(0, len(members), size)]
        return self._committee(members, ALL_FOLDS)

    def without(self, fold: int) -> Committee:
        """The committee that never saw that fold."""
        return self._committee(self.members[fold :: self.n_folds], fold)

    def axis_shares(self) -> np.ndarray:
        """(axes, coordinates): the part of each searched axis that each coordinate supplies."""
        gam = self.inputs.gam
        by_feature, by_predictor = gam.features.coordinate_shares(), gam.coordinate_importances()
        by_input = self.inputs.by_input(by_feature, by_predictor[None])
        return np.einsum("av,vc->ac", self.whole.metric.input_shares(), by_input)

    def column_weights(self, training: TrainingSet) -> np.ndarray:
        """Each coordinate's share of the distance between two random rows, and of the GAM."""
        metric, gam = self.whole.metric, self.inputs.gam
        points = self.whole.points(training.encoded[: recipe.SAMPLE_ROWS // 2])
        apart = np.abs(points - np.roll(points, 1, axis=0))
        apart = np.where(metric.is_category, apart > 0, apart).mean(axis=0, dtype=np.float64)
        sizes = apart * metric.weights
        weights = np.einsum("a,ac->c", sizes / (sizes.sum() or 1.0), self.axis_shares())
        if gam.link.n_predictors or not weights.any():
            weights += recipe.GAM_IN_WEIGHTS * gam.coordinate_importances()
        return weights / weights.sum()

    def check(self) -> None:
        require(self.members and len(self.members) % self.n_folds == 0)
        require(self.shortlist < 2**16 and self.n_close < 2**8 and (self.n_close + 1) % TILE == 0)
        require(self.faint_axis < 1)
        for member in self.members:
            member.check_reads(self.inputs)
        require(all(len(own.head) == self.whole.head.n_weights for own in self.members))

    def _committee(self, members: list[Member], fold: int) -> Committee:
        metric = MeanMetric(members, self.inputs.width, self.faint_axis)
        n_families = len(self.members) // self.n_folds
        return Committee(self.inputs, fold, metric, n_families, self.shortlist, self.n_close)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The learned parameters of an Auto model. The stored rows are kept apart, and can change."""

    kind: ClassVar[str] = "learned"
    description: ClassVar[str] = "a learned metric"

    members: Members
    blend: Blend
    column_weights: Annotated[np.ndarray, Floats(None, least=0)]
    # The codes of the classes that it learned, and then of those that came later. A later class
    # may sort before the others, which changes their codes. Empty if none has changed.
    class_codes: Annotated[np.ndarray, Integers(None)]

    @property
    def pairs(self) -> list[str]:
        """The names of the features that are made of several columns."""
        return self.members.inputs.gam.pairs

    def over(self, training: TrainingSet) -> "LearnedReferenceSet":
        """The ensemble over these stored rows."""
        vote = LocalVote.of(self.members.whole, self.as_learned(training))
        return LearnedReferenceSet(self, training, vote)

    def estimates(self, votes: Votes) -> Estimates:
        """The blended answers, with the classes in the order of their codes."""
        head: Any = self.members.whole.head
        found = self.blend.estimates(head, votes)
        if not len(self.class_codes):
            return found
        own = np.argsort(self._codes(found.values.shape[1]))
        return found._replace(values=found.values[:, own], votes=found.votes[:, own])

    def recoded(self, codes: np.ndarray) -> Self:
        """For classes of which each has got the new code `codes[old]`."""
        return replace(self, class_codes=codes[self._codes(len(codes))])

    def as_learned(self, training: TrainingSet) -> TrainingSet:
        """The rows with their classes numbered in the ensemble's own order."""
        if not len(self.class_codes):
            return training
        own = np.argsort(self._codes(training.task.n_outputs))
        return replace(training, targets=own[training.targets])

    def check_reads(self, training: TrainingSet) -> None:
        """Refuse parameters that were not learned from rows like these."""
        gam, task, codes = self.members.inputs.gam, training.task, self.class_codes
        widths = {at: block.shape[1] for at, block in training.encoded.terms.items()}
        require(gam.features.width == len(training.coordinates))
        require(all(widths.get(at) == n_terms for at, n_terms in gam.features.texts))
        require(isinstance(gam.link, task.link_kind) and isinstance(self.blend, task.blend))
        require(max(gam.link.n_outputs, len(codes)) <= task.n_outputs)
        require(np.array_equal(np.sort(codes), np.arange(len(codes))))
        require(len(self.blend.parts) == self.members.whole.n_families + 1)
        require(training.folds.max() < self.members.n_folds)

    def _codes(self, n_classes: int) -> np.ndarray:
        return np.append(self.class_codes, np.arange(len(self.class_codes), n_classes))


@dataclass(frozen=True, eq=False)
class LearnedReferenceSet:
    """An ensemble over stored rows; see `ReferenceSet`.

    A stored row is itself estimated only by what was learned without its fold.
    """

    ensemble: Ensemble
    training: TrainingSet
    vote: LocalVote
    _fold_votes: dict[int, LocalVote] = field(default_factory=dict)  # built when first needed

    @property
    def index(self) -> Index:
        return self.vote.index

    @cached_property
    def axis_shares(self) -> np.ndarray:
        return self.ensemble.members.axis_shares()

    def points(self, rows: Encoded) -> np.ndarray:
        return self.vote.committee.points(rows)

    def estimate(self, rows: Encoded, leave_out: LeaveOut | None = None) -> Estimates:
        return self.ensemble.estimates(self.vote.votes(rows, leave_out))

    def shares(self, rows: Encoded) -> Shares:
        return self.vote.shares(rows, None)

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        return self.ensemble.estimates(_out_of_fold(self._without, self.training, positions))

    def shares_training(self, positions: np.ndarray) -> Shares:
        training = self.training
        for query, own in enumerate(np.arange(len(training))[positions][:, None]):
            vote = self._without(int(training.folds[own[0]]))
            for found, shares in vote.shares(training.encoded[own], training.leaving_out(own)):
                yield replace(found, queries=slice(query, query + 1)), shares

    def extended(self, training: TrainingSet) -> "LearnedReferenceSet":
        vote = self.vote.extended(self.ensemble.as_learned(training))
        return LearnedReferenceSet(self.ensemble, training, vote)

    def _without(self, fold: int) -> LocalVote:
        if fold not in self._fold_votes:
            committee = self.ensemble.members.without(fold)
            self._fold_votes[fold] = LocalVote.of(committee, self.vote.training)
        return self._fold_votes[fold]


class Learned(NamedTuple):
    """An ensemble, its out-of-fold estimates of the validation rows, and how each family did."""

    ensemble: Ensemble
    estimates: Estimates
    families: list[dict[str, object]]


class Learner:
    """Learns an ensemble from a training set. Less `effort` gives a rougher fit, sooner.

    The additive model is fitted at once, and the rest by `learn`. In between, a caller can see
    which columns of text proved useless.
    """

    def __init__(self, training: TrainingSet, effort: float = 1.0) -> None:
        self.training, self.effort = training, effort
        self.distinct = _without_repeats(training)
        sample, self.gam_fit = _affordable(self.distinct), None
        if _has_enough_rows(sample):
            with progress.task("Fitting the additive model"):
                self.gam_fit = fit_gam(sample, thorough=effort == 1)

    @property
    def useless(self) -> list[int]:
        """The coordinates of each text and vector that did not help."""
        before = self.training.coordinates
        after = self.gam_fit.training.coordinates if self.gam_fit else before
        return [place for place in range(len(before)) if before[place] != after[place]]

    def learn(self) -> Learned | None:
        """The ensemble, or None where there is too little to learn from."""
        if (fit := self.gam_fit) is None:
            return None
        sample, members = fit.training, Members.learn(fit, self.effort)
        votes = self._votes_for_blending(fit, members)
        blend = _fit_blend(members.whole.head, votes, sample)
        ensemble = Ensemble(members, blend, members.column_weights(sample), np.zeros(0, np.int64))

        votes = take(votes, slice(len(self.distinct.validation_rows)))
        estimates = ensemble.estimates(votes)
        if self.distinct is not self.training:
            reference = ensemble.over(self.training)
            estimates = reference.estimate_training(self.training.validation_rows)
        return Learned(ensemble, estimates, _family_errors(ensemble, votes, sample))

    def _votes_for_blending(self, fit: GamFit, members: Members) -> Votes:
        """The out-of-fold votes on the first rows."""
        sample = fit.training
        count = max(len(self.distinct.validation_rows), int(recipe.BLENDING_ROWS * self.effort))

        def without(fold: int) -> LocalVote:
            return LocalVote.of(members.without(fold), sample, fit.rows)

        by_fold = run_all(without, range(members.n_folds), sample.n_jobs)
        return _out_of_fold(by_fold.__getitem__, sample, np.arange(min(len(sample), count)))


def _without_repeats(training: TrainingSet) -> TrainingSet:
    """Where repeated rows abound, one stands for each set: together they are no more evidence."""
    labelled = np.column_stack([training.groups, training.targets, equal_rows(training.rows)])
    records = equal_rows(labelled)
    first = np.sort(np.unique(records, return_index=True)[1])
    if len(first) > _MOSTLY_DISTINCT * len(training):
        return training
    sizes = np.bincount(records)[records[first]]
    weights = np.bincount(records, training.weights)[records[first]]
    weights *= np.minimum(1, _HEAVIEST_REPEAT * np.median(sizes) / sizes)
    return replace(training.take(first), weights=weights / weights.mean())


def _affordable(training: TrainingSet) -> TrainingSet:
    """As many of the rows as there is time to learn from."""
    width = min(training.rows.shape[1], recipe.MOST_NUMBERS)
    most = min(recipe.LEARNING_ROWS, recipe.LEARNING_CELLS // width)
    return training.take(np.arange(most)) if len(training) > most else training


def _has_enough_rows(training: TrainingSet) -> bool:
    """Whether the folds can fill a batch and give it neighbours, and the target varies."""
    sizes = np.bincount(training.folds, minlength=recipe.FOLDS)
    if training.task.n_outputs > recipe.MOST_CLASSES or (sizes >= LANES).sum() < 2 or 0 in sizes:
        return False
    others = (training.groups[training.folds != fold] for fold in range(recipe.FOLDS))
    enough = all(len(own) - np.bincount(own).max() >= recipe.FEWEST_NEIGHBORS for own in others)
    return enough and bool(np.ptp(training.targets[~training.outlying]) > 0)


def _out_of_fold(
    vote_without: Callable[[int], LocalVote], training: TrainingSet, positions: np.ndarray
) -> Votes:
    """The votes on stored rows, each without its group, by the members that never saw its fold."""
    positions = np.arange(len(training))[positions]
    folds, parts = training.folds[positions], []
    for fold in np.unique(folds).tolist() or [0]:
        own = positions[folds == fold]
        parts.append(vote_without(fold).votes(training.encoded[own], training.leaving_out(own)))
    return take(concatenate(parts), np.argsort(np.argsort(folds, kind="stable")))


def _fit_blend(head: Head, votes: Votes, training: TrainingSet) -> Blend:
    kind: Any = training.task.blend
    truth = head.link.truth(training.standard_targets)
    return kind.fit(head, votes, truth, training.weights, training.influence)


def _family_errors(
    ensemble: Ensemble, votes: Votes, training: TrainingSet
) -> list[dict[str, object]]:
    """The error of each family and of the additive model alone, with its part in the blend."""
    found = []
    for place, name in enumerate((*recipe.FAMILIES, "trend")):
        alone = replace(ensemble, blend=ensemble.blend.alone(place))
        error, part = training.error(alone.estimates(votes).values), ensemble.blend.parts[place]
        found.append({"name": name, "error": error, "part": float(part)})
    return found
