"""The stored rows' past, and the state that it puts a query in.

Values are smoothed after a Box-Cox transformation, under which a season or a drift of an amount is
a factor and not a sum.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from nearkin.auto import recipe
from nearkin.auto.gam.cross_fitting import QuickGam
from nearkin.auto.past.candidates import Ahead, Candidates
from nearkin.auto.past.combination import Combination
from nearkin.auto.past.panel import PERIODS, Clock, Panel
from nearkin.auto.past.seasons import find_seasons
from nearkin.auto.task import Classification
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.core.threads import spans
from nearkin.table.encoded import Encoded
from nearkin.validation.plan import scored_horizon

_AT_ONCE = 16_384  # rows, each of which has a few hundred candidates


@dataclass(frozen=True)
class BoxCox:
    """A power transformation of an amount, after a small `shift` that keeps 0 in its domain."""

    power: Annotated[float, Floats(least=0)]
    shift: Annotated[float, Floats(least=0)]
    least: Annotated[float, Floats(least=POSITIVE)]  # no forecast is lower

    @classmethod
    def fit(cls, panel: Panel) -> Self:
        """The power under which a step's size does not depend on the level, much as Guerrero's.

        Without evidence it is the logarithm. With zeros it is at least the square root.
        """
        levels = np.append(np.nan, panel.smoothed(panel.values, [0.3])[:-2, 0])
        sizes = np.abs(panel.steps[0])
        order = np.argsort(np.where(np.isnan(sizes), np.inf, levels))[: (~np.isnan(sizes)).sum()]
        parts = np.array_split(order, min(8, len(order))) if len(order) else []
        x, y = (np.log([own[at].mean() + 1e-6 for at in parts] or [1]) for own in (levels, sizes))
        x -= x.mean()
        slope = ((x * y).sum() + recipe.LOG_PRIOR) / ((x * x).sum() + recipe.LOG_PRIOR)
        smallest, has_zeros = (
            panel.values.min(initial=1, where=panel.values > 0),
            panel.values.min() <= 0,
        )
        power = float(np.clip(1 - slope, 0.5 * has_zeros, 1))
        return cls(power, float(smallest / 4 * has_zeros), float(min(smallest, 1) / 100))

    def __call__(self, amounts: np.ndarray) -> np.ndarray:
        return boxcox(np.maximum(amounts + self.shift, self.least), self.power)

    def mean(self, values: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        """The mean amount, where the transformed one has these values give or take the noise."""
        with np.errstate(over="ignore"):
            ends = np.nan_to_num(inv_boxcox([values - noise, values + noise], self.power))
        return (ends[0] / 2 + ends[1] / 2 - self.shift).clip(self.least, 1e12)

    def slope(self, amounts: np.ndarray) -> np.ndarray:
        """What a small change of the transformed value is worth at these amounts."""
        return (amounts + self.shift) ** (1 - self.power)


class States(NamedTuple):
    """What the past says of some rows. An amount is over the mean, and else in standard units."""

    known: np.ndarray  # whether there is any past
    starts: np.ndarray  # the forecast from the past alone
    errors: np.ndarray  # the error that is to be expected of that
    features: np.ndarray  # (rows, features): the state that analogues are found by


@dataclass(frozen=True, eq=False)
class Past:
    """How rows become a panel and how it is forecast. The rows are kept apart, and can change."""

    clock: Clock
    by_subject: bool  # if not, the whole table is one series
    expectation: QuickGam | None  # of a value, from the columns that do not run with time
    # Where a period has many rows, its value is taken beside their expectation. Otherwise a change
    # in the mix of rows would pass for a change of level.
    is_mixed: bool
    classes: Annotated[np.ndarray, Integers(None)]  # whose shares are smoothed; none for a value
    transform: BoxCox | None  # for an amount, which is never negative
    combinations: list[Combination]  # one for the value, or for each of those classes
    obvious_season: Annotated[int, Integers(least=1)]  # 1 if the latest value is the obvious answer
    covariates: Annotated[np.ndarray, Integers(None)]  # the coordinates whose changes are features
    farthest: Annotated[float, Floats(least=1)]  # horizon, for which stored rows are analogues
    volatility_rate: Annotated[float, Floats(least=0)]

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        clock: Clock,
        by_subject: bool,
        expectation: QuickGam | None,
        is_mixed: bool,
    ) -> Self:
        classes, transform, none = np.zeros(0, np.int64), None, np.zeros(0, np.int64)
        if isinstance(training.task, Classification):
            commonest = np.argsort(-training.prior, kind="stable")
            classes = commonest[: min(recipe.SMOOTHED_CLASSES, len(commonest) - 1) or 1]
        elif training.targets[~training.outlying].min() >= 0 and training.standard_zero < 0:
            transform = BoxCox(1.0, 0.0, 1e-300)
        parts = clock, by_subject, expectation, is_mixed, classes, transform
        past = cls(*parts, [], 1, none, 1.0, recipe.VOLATILITY)
        history = History(past, training)
        if transform:
            past = replace(past, transform=BoxCox.fit(history.untransformed[0]))
            history = History(past, training)
        calendar, panel = training.layout.seasons(clock.step), history.panels[0]
        combinations = [Combination.fit(own, find_seasons(own, calendar)) for own in history.panels]
        return replace(
            past,
            combinations=combinations,
            obvious_season=_obvious_season(history.untransformed[0], combinations[0].seasons),
            covariates=none if is_mixed else history.changing_coordinates(),
            farthest=max(1.0, panel.span * recipe.ANALOGUES_AHEAD),
        )

    @property
    def n_features(self) -> int:
        """The horizon, two for each series and for the expectation, and the covariates' changes."""
        n_pairs = len(self.combinations) + bool(self.expectation)
        return 0 if self.is_mixed else 1 + 2 * n_pairs + len(self.covariates)

    @property
    def has_obvious_answer(self) -> bool:
        """Whether a row's value can be copied from an earlier one, as a baseline."""
        return not self.is_mixed and not len(self.classes)

    def check_reads(self, training: TrainingSet) -> None:
        """Refuse a past that was not fitted on rows like these."""
        has_classes, width = isinstance(training.task, Classification), len(training.coordinates)
        require(len(training.layout.time) and (len(training.layout.subject) or not self.by_subject))
        require(has_classes == bool(len(self.classes)) and np.all(self.covariates < width))
        require(len(self.combinations) == max(1, len(self.classes)) and self.volatility_rate <= 1)
        require(not (has_classes and (self.expectation or self.transform)))
        require(self.expectation.features.width == width if self.expectation else not self.is_mixed)


class History:
    """A `Past` over some stored rows. It is built when first asked, and then only looked up."""

    def __init__(self, past: Past, training: TrainingSet) -> None:
        self.past, self.training = past, training
        subjects, times = self._subjects(training.rows), training.times
        # A code such as 999999 would be a subject's level for a long time.
        self._rows = np.flatnonzero(~np.isnan(times + subjects) & ~training.outlying)
        self._known, series = np.unique(subjects[self._rows], return_inverse=True)
        keys = series * PERIODS + past.clock.periods(times[self._rows])
        self._keys, self._firsts, self._cells = np.unique(keys, True, True)

    def is_ahead(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row comes after all the stored ones of its subject, which has some."""
        series, times = self._series(rows), self.training.layout.times(rows)
        return (series >= 0) & (times > self._latest_times[series])

    @property
    def is_telling(self) -> bool:
        """Whether the past foretells the next period better than the mean of all periods does."""
        error = self.past.combinations[0].errors[0]
        return bool(error < recipe.TELLING * self.panels[0].values.std())

    def expectation_error(self, since: float) -> float:
        """The root mean square by which the expectation misses the smoothed values after a time."""
        panel = self.panels[0]
        is_later = panel.periods >= min(
            self.past.clock.periods(np.array(since)), panel.periods.max()
        )
        misses = (self._expected_panel.values - panel.values)[is_later]
        return float(np.sqrt(np.square(misses).mean()))

    def states(self, rows: Encoded) -> States:
        """For queries, from all that came before each."""
        return self._states(rows, self._ahead(rows.matrix))

    def stored_states(self, rows: TrainingSet) -> States:
        """For stored rows, each as it looked from an earlier origin of its own.

        The horizon is drawn by the row's hash, evenly in its logarithm.
        """
        ahead = self._ahead(rows.rows)
        draws = (rows.fingerprints % np.uint64(1_000_003)) / 1_000_003
        origins = ahead.periods - ((1 + self.past.farthest) ** draws).astype(np.int64)
        origins = np.maximum(origins, self._first_periods[ahead.series])
        ahead = ahead._replace(origins=np.minimum(origins, ahead.periods - 1))
        pieces = spans(len(rows), _AT_ONCE)
        parts = [self._states(rows.encoded[span], ahead.take(span)) for span in pieces]
        return States(*map(np.concatenate, zip(*parts, strict=True)))

    def earlier_rows(self, rows: np.ndarray, season: int) -> np.ndarray:
        """For each row, a stored one of its subject whole seasons earlier, or else -1."""
        cells = _seasons_earlier(self.panels[0], self._ahead(rows), season)
        return np.where(cells < 0, -1, self._rows[self._firsts[cells]])

    def obvious(self, rows: np.ndarray) -> np.ndarray:
        """The value a season earlier if that has done better, or else the latest; NaN for none."""
        return _obvious(self.untransformed[0], self._ahead(rows), self.past.obvious_season)

    def changing_coordinates(self) -> np.ndarray:
        """The numbers that change within a subject, and not like a clock; the most telling few."""
        training, rises, strengths = self.training, self.panels[0].steps[0], {}
        for place, coordinate in enumerate(training.coordinates):
            if coordinate.role == "number" and place not in training.layout.time:
                steps, gaps = self._covariate_panel(place).steps
                known = ~np.isnan(steps + rises)
                slopes = (steps / gaps)[known]
                if len(slopes) > 2 and slopes.std() > recipe.CLOCKLIKE * np.abs(slopes).mean():
                    ours, theirs = steps[known] - steps[known].mean(), rises[known]
                    strengths[place] = abs((ours * theirs).mean()) / (ours.std() or np.inf)
        best = sorted(strengths, key=lambda place: -strengths[place])[: recipe.MOST_COVARIATES]
        return np.sort(np.array(best, np.int64))

    # The panels

    @cached_property
    def untransformed(self) -> list[Panel]:
        """The mean value of each subject in each period, or the share of each smoothed class."""
        past, training = self.past, self.training
        if len(past.classes):
            return [self._panel(1.0 * (training.targets == code)) for code in past.classes]
        panel = self._panel(self._on_scale(training.standard_targets))
        if not past.is_mixed:
            return [panel]
        usual = self._panel(self._expected(training.encoded)).values
        values = panel.values / usual if past.transform else panel.values - usual
        return [replace(panel, values=values)]

    @cached_property
    def panels(self) -> list[Panel]:
        """The same as they are smoothed."""
        return [replace(own, values=self._transformed(own.values)) for own in self.untransformed]

    def _transformed(self, values: np.ndarray) -> np.ndarray:
        return self.past.transform(values) if self.past.transform else values

    def _expected(self, rows: Encoded) -> np.ndarray:
        """What the rows' columns alone lead one to expect. An amount is kept well above 0."""
        assert self.past.expectation
        expected = self._on_scale(self.past.expectation.expected(rows)[:, 0])
        return expected.clip(min=0.01) if self.past.transform else expected

    def _on_scale(self, standard: np.ndarray) -> np.ndarray:
        return 1 - standard / self.training.standard_zero if self.past.transform else standard

    def _panel(self, values: np.ndarray) -> Panel:
        """The weighted mean of each cell's rows, without gaps."""
        values = values[self._rows]
        weights = self.training.weights[self._rows] * ~np.isnan(values)
        sums, totals = (
            np.bincount(self._cells, x) for x in (weights * np.nan_to_num(values), weights)
        )
        means = np.divide(sums, totals, out=np.full(len(sums), np.nan), where=totals > 0)
        return Panel(*np.divmod(self._keys, PERIODS), means)

    def _covariate_panel(self, place: int) -> Panel:
        return self._panel(_compressed(self.training.rows[:, place]))

    @cached_property
    def _candidates(self) -> list[Candidates]:
        pairs = zip(self.panels, self.past.combinations, strict=True)
        return [Candidates(panel, combination.menu) for panel, combination in pairs]

    @cached_property
    def _covariate_candidates(self) -> list[Candidates]:
        menu = self.past.combinations[0].simplified()
        return [Candidates(self._covariate_panel(place), menu) for place in self.past.covariates]

    @cached_property
    def _expected_panel(self) -> Panel:
        return self._panel(self._transformed(self._expected(self.training.encoded)))

    @cached_property
    def _expected_candidates(self) -> Candidates:
        return Candidates(self._expected_panel, self.past.combinations[0].simplified())

    @cached_property
    def _volatilities(self) -> np.ndarray:
        """After each cell, how large its series' recent steps were beside the usual ones."""
        panel = self.panels[0]
        sizes = np.abs(panel.steps[0])
        recent, overall = panel.smoothed(sizes, [self.past.volatility_rate, 0]).T
        pooled = self.past.combinations[0].errors[0]
        return np.sqrt(np.nan_to_num((recent + overall) / 2 / pooled, nan=1) + 0.1)

    # Queries

    def _states(self, rows: Encoded, ahead: Ahead) -> States:
        past, panel = self.past, self.panels[0]
        cells = panel.latest(ahead.series, ahead.origins)
        horizons = np.where(cells < 0, 1, ahead.periods - panel.periods[cells]).clip(min=1)
        features, forecasts = [np.log(horizons.clip(max=past.farthest + 1))], []
        for combination, candidates in zip(past.combinations, self._candidates, strict=True):
            forecasts.append(combination.forecast(candidates, ahead, horizons))
            latest, recent = candidates.levels[cells][:, [0, candidates.levels.shape[1] // 3]].T
            if len(past.classes):
                features += [forecasts[-1], latest]
            else:
                features += [latest - forecasts[-1], recent - forecasts[-1]]
        if past.expectation and not past.is_mixed:  # beside the forecast, and beside its own past
            expected = self._transformed(self._expected(rows))
            usual = self._expected_candidates.forecasts(ahead)[:, -1]
            features += [expected - forecasts[0], expected - usual]
        for place, candidates in zip(past.covariates, self._covariate_candidates, strict=True):
            expected = candidates.forecasts(ahead)[:, -1]
            features.append(_compressed(rows.matrix[:, place]) - expected)

        starts = np.nan_to_num(forecasts[0])
        errors = past.combinations[0].error(horizons) * self._volatilities[cells]
        if past.transform:
            starts = past.transform.mean(starts, past.combinations[0].errors[0])
            errors = errors * past.transform.slope(starts)
        return States(cells >= 0, starts, errors, np.array(features).T[:, : past.n_features])

    def _ahead(self, rows: np.ndarray) -> Ahead:
        """A row that is later than its subject's last may use all of that period too."""
        periods = self.past.clock.periods(self.training.layout.times(rows))
        return Ahead(self._series(rows), periods, periods - ~self.is_ahead(rows))

    def _subjects(self, rows: np.ndarray) -> np.ndarray:
        return self.training.layout.subjects(rows) if self.past.by_subject else np.zeros(len(rows))

    def _series(self, rows: np.ndarray) -> np.ndarray:
        """The number of each row's series, or -1 if it has none."""
        subjects = self._subjects(rows)
        places = self._known.searchsorted(subjects).clip(max=len(self._known) - 1)
        return np.where(self._known[places] == subjects, places, -1)

    @cached_property
    def _latest_times(self) -> np.ndarray:
        latest = np.full(len(self._known), -np.inf)
        np.maximum.at(latest, self._keys[self._cells] // PERIODS, self.training.times[self._rows])
        return latest

    @cached_property
    def _first_periods(self) -> np.ndarray:
        return self._keys[self._keys.searchsorted(np.arange(len(self._known)) * PERIODS)] % PERIODS


def _compressed(values: np.ndarray) -> np.ndarray:
    """A covariate on a scale where the changes of large and small subjects are alike."""
    return np.arcsinh(values)


def _seasons_earlier(panel: Panel, ahead: Ahead, season: int) -> np.ndarray:
    """The cell as few whole seasons before each period as its origin allows, or -1."""
    latest = panel.latest(ahead.series, ahead.origins)
    if season == 1:
        return latest
    n_seasons = (-((panel.periods[latest] - ahead.periods) // season)).clip(min=1)
    wanted = ahead.periods - season * n_seasons
    cells = panel.latest(ahead.series, wanted)
    return np.where((latest >= 0) & (panel.periods[cells] == wanted), cells, -1)


def _obvious(panel: Panel, ahead: Ahead, season: int) -> np.ndarray:
    cells = _seasons_earlier(panel, ahead, season)
    cells = np.where(cells < 0, _seasons_earlier(panel, ahead, 1), cells)
    return np.where(cells < 0, np.nan, panel.values[cells])


def _obvious_season(panel: Panel, seasons: list[int]) -> int:
    """The season whose copy has the least error in the latest windows; 1 for the latest value."""
    window = scored_horizon(panel.span)
    origins = panel.periods.max() - window * (1 + (panel.periods.max() - panel.periods) // window)
    is_late = origins >= panel.periods.max() - max(window, panel.span // 3)
    ahead = Ahead(panel.series, panel.periods, origins).take(is_late)

    def error(season: int) -> float:
        return float(np.nansum(np.square(_obvious(panel, ahead, season) - panel.values[is_late])))

    return min([1, *seasons], key=error)
