"""The filler of one column: its donors under what was learned, which give guesses and draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.core.threads import spans
from nearkin.imputation.donors import Donors, Search, Shortlist
from nearkin.imputation.features import Category
from nearkin.imputation.learning import Trials, Tuning, cross_estimates
from nearkin.imputation.limits import nearest_among
from nearkin.imputation.vote import Weights, axis_weights, heads

_CELLS_AT_ONCE = 1 << 21
_LIKE_SHARE, _FEWEST_LIKE = 0.15, 30  # of the trials, among which a residual is drawn


@dataclass(frozen=True, eq=False)
class Filler:
    """The model of one column. It takes encoded rows, and gives an encoded cell for each."""

    donors: Donors
    tuning: Tuning

    def best(self, rows: np.ndarray) -> np.ndarray:
        """The best guess: the possible value nearest the estimate, or the likeliest level."""
        variable = self.donors.target.variable
        if not self.tuning.helps:
            return variable.best(self.donors.prior).repeat(len(rows))
        return np.concatenate(
            [variable.best(self._estimate(own)[0]) for own in self._batches(rows)]
        )

    def drawn(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A plausible cell, which is always some donor's own."""
        return np.concatenate([self._draw(own, random) for own in self._batches(rows)])

    def weighed(self, rows: np.ndarray) -> tuple[Shortlist, Weights]:
        """Each row's donors, and their weights in the part of the blend that is not the mean."""
        queries, blend = self.donors.queries(rows), self.tuning.blend[1:].astype(np.float32)
        near = self.donors.near(queries, self._search)
        each = heads(self.donors, self._parameters, queries, near)
        shares = blend / (blend.sum() or 1)
        return near, Weights(*(np.tensordot(shares, own, 1) for own in zip(*each, strict=True)))

    def tested(self, trials: Trials, rows: np.ndarray) -> np.ndarray:
        """The best guesses at the trials, where `rows` stand in for those of the first donors."""
        donors, estimates = self.donors, self.donors.prior.repeat(len(trials.tried), axis=0)
        if self.tuning.helps:
            asked = [trials.asked(donors, half, rows) for half in (0, 1)]
            each = cross_estimates(donors, self.tuning.parameters, asked)[0]
            estimates = each @ self.tuning.blend
        return donors.target.variable.best(estimates)

    def _estimate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blended estimates of the outcome, and the additive model's variances."""
        (near, weights), of_mean = self.weighed(rows), float(self.tuning.blend[0])
        estimates = of_mean * self.donors.prior + (1 - of_mean) * weights.estimates(near)
        return self.donors.possible(estimates), near.variances

    def _draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A level by its probability, or a number by a local residual draw.

        That adds to the estimate the residual of a trial that had a like estimate, as Schenker and
        Taylor did, and takes the donor whose value is nearest the sum.
        """
        (estimates, variances), variable = self._estimate(rows), self.donors.target.variable
        if isinstance(variable, Category):  # the Gumbel-max trick
            return variable.best(np.log(estimates + 1e-30) + random.gumbel(size=estimates.shape))
        tried, residuals = self.tuning.estimates, self.tuning.residuals
        like = min(len(tried), max(_FEWEST_LIKE, int(_LIKE_SHARE * len(tried))))
        first = (tried.searchsorted(estimates[:, 0]) - like // 2).clip(0, len(tried) - like)
        drawn = residuals[first + random.integers(like, size=len(rows))] * np.sqrt(variances)
        scores, owners = self._values
        return self.donors.cells[owners[nearest_among(scores, estimates[:, 0] + drawn)]]

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        width = self.donors.constants.shortlist * len(self._parameters) + self.donors.prior.size
        return [rows[span] for span in spans(len(rows), 1 + _CELLS_AT_ONCE // width)]

    @cached_property
    def _parameters(self) -> np.ndarray:
        return self.tuning.parameters.mean(axis=0)

    @cached_property
    def _search(self) -> Search:
        return self.donors.index(axis_weights(self._parameters))

    @cached_property
    def _values(self) -> tuple[np.ndarray, np.ndarray]:
        """The donors' distinct z-scores, and for each the donor that is least of an outlier."""
        order = np.argsort(abs(self.donors.cells - np.median(self.donors.cells)), kind="stable")
        scores, first = np.unique(self.donors.outcomes.sizes[order], return_index=True)
        return scores, order[first]
