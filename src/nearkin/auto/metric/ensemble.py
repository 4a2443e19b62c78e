"""The learned model: its frozen parameters, and their answers over some stored rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates, Shares
from nearkin.auto.features.edges import Edges
from nearkin.auto.features.features import Features
from nearkin.auto.features.link import Link
from nearkin.auto.features.views import Views
from nearkin.auto.metric.blend import Blend
from nearkin.auto.metric.electorate import Electorate, Placing, Votes
from nearkin.auto.metric.head import head_for
from nearkin.auto.metric.member import Member, merged
from nearkin.auto.metric.space import Space
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require
from nearkin.search import Index, LeaveOut

WHOLE = -1  # stands in for a fold where none is left out


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The learned parameters of an Auto model. The stored rows are kept apart, and can change."""

    views: list[Views]  # without each fold, then on all the rows
    edges: Edges
    members: list[Member]  # family by family, each learned without one fold
    merges: bool  # whether each family's members answer as one
    shortlist: int
    blend: Blend
    trend_shares: np.ndarray  # of each feature; see `Trend.shares`
    column_weights: np.ndarray
    pairs: list[str]  # the names of the features made of two columns
    faint_axis: float  # see `Constants`
    # The codes of the classes that it learned, and then of those that came later. A later class
    # may sort before the others, which changes their codes. Empty if none has changed.
    class_codes: np.ndarray
    description = "a learned metric"

    def placing(self, fold: int) -> Placing:
        """With the views and the members that never saw that fold; with all of them for WHOLE."""
        n_folds = len(self.views) - 1
        members = self.members if fold == WHOLE else self.members[fold::n_folds]
        if fold == WHOLE and self.merges:
            families = range(0, len(members), n_folds)
            members = [merged(members[first : first + n_folds]) for first in families]
        views = self.views[fold]
        space = Space(members, views.width, self.faint_axis)
        return Placing(views, self.edges, space, self.shortlist, self.blend.n_families)

    def over(self, training: TrainingSet) -> "LearnedVoters":
        return LearnedVoters(self, training, self.placing(WHOLE).over(self.as_learned(training)))

    def recoded(self, codes: np.ndarray) -> "Ensemble":
        """For classes of which each has got the new code `codes[old]`."""
        return replace(self, class_codes=codes[self._codes(len(codes))])

    def as_learned(self, training: TrainingSet) -> TrainingSet:
        """The rows with their classes numbered in the ensemble's own order."""
        if not len(self.class_codes):
            return training
        own = np.argsort(self._codes(training.n_classes))
        return replace(training, targets=own[training.targets])

    def estimates(self, votes: Votes) -> Estimates:
        """The blended answers, with the classes in the order of their codes."""
        found = self.blend.estimates(votes)
        if not len(self.class_codes):
            return found
        own = np.argsort(self._codes(found.values.shape[1]))
        return found._replace(values=found.values[:, own], votes=found.votes[:, own])

    def _codes(self, n_classes: int) -> np.ndarray:
        return np.append(self.class_codes, np.arange(len(self.class_codes), n_classes))

    def axis_shares(self, space: Space) -> np.ndarray:
        """(axes, coordinates): the part of each axis that each coordinate supplies."""
        views = self.views[WHOLE]
        owners = views.features.owners()
        by_view = views.by_view(owners, np.einsum("f,fc->c", self.trend_shares, owners)[None])
        return np.einsum("av,vc->ac", space.makeup(), by_view)

    def to_state(self) -> dict[str, Any]:
        whole = self.views[WHOLE]
        return {
            "features": whole.features.to_state(),
            "link": whole.link.to_state(),
            "supervised": whole.supervised.to_state(),
            "views": [views.to_state() for views in self.views],
            "edges": self.edges.to_state(),
            "members": [member.to_state() for member in self.members],
            "merges": self.merges,
            "shortlist": self.shortlist,
            "blend": self.blend.to_state(),
            "trend_shares": self.trend_shares,
            "column_weights": self.column_weights,
            "pairs": self.pairs,
            "class_codes": self.class_codes,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], training: TrainingSet) -> "Ensemble":
        width, link = len(training.coordinates), Link.from_state(state["link"], training)
        features = Features.from_state(state["features"], width)
        views = [
            Views.from_state(own, features, link, state["supervised"]) for own in state["views"]
        ]
        blend = Blend.from_state(state["blend"], link, training.constants.overshoot)
        require(len(state["members"]) == blend.n_families * (len(views) - 1))
        require(training.folds.max() < len(views) - 1)
        codes = whole_numbers(state["class_codes"], (None,), 0, training.n_classes)
        require(np.array_equal(np.sort(codes), np.arange(len(codes))))
        head_size = len(head_for(link).starts[0])
        return cls(
            views,
            Edges.from_state(state["edges"], training),
            [Member.from_state(own, views[WHOLE], head_size) for own in state["members"]],
            bool(state["merges"]),
            int(whole_numbers(state["shortlist"], (), 1, 2**16)),
            blend,
            floats(
                state["trend_shares"], (len(features.sizes) + len(features.term_counts),), least=0
            ),
            floats(state["column_weights"], (width,), least=0),
            [str(name) for name in state["pairs"]],
            training.constants.faint_axis,
            codes,
        )


@dataclass(frozen=True, eq=False)
class LearnedVoters:
    """An ensemble over stored rows. Each is judged by what was learned without its fold."""

    ensemble: Ensemble
    training: TrainingSet
    whole: Electorate
    _folds: dict[int, Electorate] = field(default_factory=dict)  # built when first needed

    @property
    def index(self) -> Index:
        return self.whole.index

    @cached_property
    def axis_shares(self) -> np.ndarray:
        return self.ensemble.axis_shares(self.whole.placing.space)

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.whole.points(rows)

    def estimate(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Estimates:
        return self.ensemble.estimates(self.whole.votes(rows, leave_out))

    def shares(self, rows: np.ndarray) -> Shares:
        return self.whole.shares(rows, None)

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        return self.ensemble.estimates(out_of_fold(self._fold, self.training, positions))

    def shares_training(self, positions: np.ndarray) -> Shares:
        for query, position in enumerate(np.arange(len(self.training))[positions].tolist()):
            own = np.array([position])
            electorate = self._fold(int(self.training.folds[position]))
            for found, shares in electorate.shares(
                self.training.rows[own], self.training.leaving_out(own)
            ):
                yield replace(found, queries=slice(query, query + 1)), shares

    def extended(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "LearnedVoters":
        training = self.training.extended(rows, targets, weights, groups)
        whole = self.whole.extended(self.ensemble.as_learned(training))
        return LearnedVoters(self.ensemble, training, whole)

    def _fold(self, fold: int) -> Electorate:
        if fold not in self._folds:
            self._folds[fold] = self.ensemble.placing(fold).over(self.whole.training)
        return self._folds[fold]


def out_of_fold(
    electorate_of: Callable[[int], Electorate], training: TrainingSet, positions: np.ndarray
) -> Votes:
    """The votes on stored rows, each without its group, from the electorate for its fold."""
    positions = np.arange(len(training))[positions]
    folds, parts = training.folds[positions], []
    for fold in np.unique(folds).tolist() or [0]:
        own = positions[folds == fold]
        parts.append(electorate_of(fold).votes(training.rows[own], training.leaving_out(own)))
    back = np.argsort(np.argsort(folds, kind="stable"))
    return Votes(*(np.concatenate(part)[back] for part in zip(*parts, strict=True)))
