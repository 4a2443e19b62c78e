"""The views of a row that a learned metric weighs: its features, and what the target says of them.

Views that use the target (the trends, and each level's mean) are also fitted without each fold, so
that learning and calibration meet every row as a new one.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.auto.features.features import Features
from nearkin.auto.features.knots import among, knots_of, side_by_side, target_signals
from nearkin.auto.features.trend import Basis, Design, fit_trend, link_for, on_target_scale
from nearkin.auto.training_set import TrainingSet
from nearkin.core.threads import run_all, spans

LEARNING_ROWS = 20_000
_MOST_TRENDS, _MOST_MEANS, _MEANS_IN_ALL = 6, 3, 64
_MEAN_PRIOR_ROWS = 10
_MOST_KNOTS, _ROWS_PER_KNOT = 128, 8
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Views:
    """The views in order: the features' numbers, level means, trends, then the features' codes."""

    features: Features
    level_means: list[np.ndarray]  # per code, (levels + 1, signals)
    basis: Basis
    link: str
    trends: np.ndarray  # (signals, basis size)
    knots: list[np.ndarray]  # per view that is a number

    @property
    def width(self) -> int:
        return len(self.knots) + len(self.level_means)

    @property
    def trend_views(self) -> np.ndarray:
        """A trend is seen on the scale of its link, and on that of the target."""
        count = len(self.trends) * (1 if self.link == "identity" else 2)
        return np.arange(len(self.knots) - count, len(self.knots))

    def positions(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """From rows' features, each number's position among its knots, then the codes."""
        positions = np.empty((len(codes), self.width), np.float32)
        for span in spans(len(codes), 1 + _CELLS_AT_ONCE // self.width):
            seen = self.numbers(numbers[span], codes[span])
            for view, (column, knots) in enumerate(zip(seen.T, self.knots, strict=True)):
                positions[span, view] = among(column, knots)
        positions[:, len(self.knots) :] = codes
        return positions

    def numbers(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The views that are numbers, from the features."""
        parts = [numbers]
        parts += [means[column] for means, column in zip(self.level_means, codes.T, strict=True)]
        if len(self.trends):
            trends = self.basis.design(numbers, codes).matrix(self.basis.size) @ self.trends.T
            parts.append(trends)
            if self.link != "identity":
                parts.append(on_target_scale(trends.clip(max=50), self.link))
        return np.hstack(parts)

    def owners(self, sample: np.ndarray) -> np.ndarray:
        """For each view, the parts of it that the columns supply."""
        features = self.features.owners(sample.shape[1])
        shares = self.trend_shares(self.basis.design(*self.features.read(sample)))
        trends = np.einsum("tf,fc->tc", shares, features)
        return self.by_view(features, np.resize(trends, (len(self.trend_views), sample.shape[1])))

    def trend_shares(self, design: Design) -> np.ndarray:
        """For each trend, how much of its variation comes from each feature."""
        starts = np.flatnonzero(np.diff(design.owners, prepend=-1))
        sizes = np.zeros((len(self.trends), len(starts)))
        for line, coefficients in zip(sizes, self.trends, strict=True):
            terms = coefficients[design.places] * design.amounts
            line[:] = np.add.reduceat(terms, starts, axis=1).std(axis=0) + 1e-12
        return sizes / sizes.sum(axis=1, keepdims=True)

    def by_view(self, by_feature: np.ndarray, by_trend_view: np.ndarray) -> np.ndarray:
        """Give each view what is given for its feature."""
        numbers, codes = np.split(by_feature, [len(self.basis.knots)])
        means = np.repeat(codes, [means.shape[1] for means in self.level_means], axis=0)
        return np.concatenate([numbers, means, by_trend_view, codes])


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """The views, and the same fitted without each fold, with every row's positions in those."""

    views: Views
    folds: np.ndarray
    fold_positions: list[np.ndarray]
    fold_shares: list[np.ndarray]  # see `Views.trend_shares`
    numbers: np.ndarray  # the views that are numbers, for the rows that learning uses


def fit_views(training: TrainingSet, features: Features, folds: np.ndarray) -> Rehearsal:
    """Fit the views that use the target: on all rows, and without each fold."""
    all_numbers, all_codes = features.read(training.rows)
    numbers, codes = all_numbers[:LEARNING_ROWS], all_codes[:LEARNING_ROWS]
    n_levels = [len(levels) for levels in features.levels]
    link, signals = _trend_signals(training)
    basis = Basis.fit(numbers, codes, n_levels, len(signals))
    design = basis.design(numbers, codes)
    per_code = np.clip(_MEANS_IN_ALL // max(1, sum(n > 2 for n in n_levels)), 1, _MOST_MEANS)
    averaged = target_signals(training, per_code)

    def fitted(kept: np.ndarray, starts: np.ndarray | None) -> Views:
        means = [
            _level_means(column[kept], count, [signal[kept] for signal in averaged])
            for column, count in zip(all_codes.T, n_levels, strict=True)
        ]
        rows = np.flatnonzero(kept[:LEARNING_ROWS])
        trends = [
            fit_trend(
                basis, design.take(rows), y[rows], link, None if starts is None else starts[k]
            )
            for k, y in enumerate(signals)
        ]
        return Views(features, means, basis, link, np.reshape(trends, (-1, basis.size)), [])

    whole = fitted(np.ones(len(training), bool), None)
    seen = whole.numbers(numbers, codes)
    most = int(np.clip(len(seen) // _ROWS_PER_KNOT, 8, _MOST_KNOTS))
    knots = [knots_of(column, most) for column in seen.T]

    def without(fold: int) -> tuple[np.ndarray, np.ndarray]:
        views = replace(fitted(folds != fold, whole.trends), knots=knots)
        return views.positions(all_numbers, all_codes), views.trend_shares(design)

    results = run_all(without, range(folds.max() + 1), training.n_jobs)
    positions, shares = map(list, zip(*results, strict=True))
    return Rehearsal(replace(whole, knots=knots), folds, positions, shares, seen)


def _trend_signals(training: TrainingSet) -> tuple[str, list[np.ndarray]]:
    if training.n_classes:
        return "logit", target_signals(training, _MOST_TRENDS) * (
            training.n_classes <= _MOST_TRENDS
        )
    if link_for(training.targets) == "log":
        return "log", [training.targets / training.units[0]]
    return "identity", target_signals(training, 1)


def _level_means(codes: np.ndarray, count: int, signals: list[np.ndarray]) -> np.ndarray:
    """Shrunk towards the mean of all rows. Two levels need none: their mismatch says as much."""
    rows = np.bincount(codes, minlength=count + 1) + _MEAN_PRIOR_ROWS
    means = [np.bincount(codes, signal - signal.mean(), count + 1) / rows for signal in signals]
    return side_by_side(means if count > 2 else [], count + 1).copy()
