"""Turn encoded columns into plain numbers and codes: no gaps, no dates, and not too many."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin.auto.features.components import Components
from nearkin.auto.features.knots import among, knots_of, side_by_side, target_signals
from nearkin.auto.scaling import Scaling
from nearkin.auto.training_set import TrainingSet
from nearkin.core.threads import spans

VALUE, GAP, YEAR_SINE, YEAR_COSINE, HOUR, WEEKDAY = range(6)
_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
_MOST_NUMBERS, _SCREENED_NUMBERS, _MOST_CODES = 80, 24, 64
_MOST_JAGGED, _JAGGED_LEVELS, _JAGGED_ROWS_PER_LEVEL = 3, 150, 40
_JAGGED_EVIDENCE = 5.0  # standard errors
_SAMPLE = 20_000
_CELLS_AT_ONCE = 1 << 20

Source = tuple[int, int]  # a column and the form in which it is read


@dataclass(frozen=True, eq=False)
class Features:
    """Numbers in standard units, with gaps at the centre, and category codes.

    A source is a column and a form. A wide table's numbers are those at `kept`, then `components`.
    """

    number_sources: np.ndarray
    scaling: Scaling
    kept: np.ndarray
    components: Components | None
    code_sources: np.ndarray
    levels: list[np.ndarray]

    @classmethod
    def fit(cls, training: TrainingSet) -> "Features":
        """Choose the features that vary, or the most telling ones if there are too many."""
        rows, sample = training.rows, training.rows[:_SAMPLE]
        signals = np.column_stack(target_signals(training, 10))[:_SAMPLE]
        number_sources, code_sources = _sources(training, sample)
        columns = _read_all(sample, number_sources)
        scaling = Scaling.fit(columns)
        numbers = np.nan_to_num(scaling.standard(columns), copy=False)
        kept, components = np.arange(len(number_sources)), None
        if len(kept) > _MOST_NUMBERS:
            bins = [among(column, knots_of(column, 8)).round() for column in numbers.T]
            kept = _most_telling(bins, signals, _SCREENED_NUMBERS)
            components = Components.fit(numbers)
        code_sources += [number_sources[kept[k]] for k in _jagged(numbers[:, kept], signals)]
        if len(code_sources) > _MOST_CODES:
            codes = [_read_level(sample, source) for source in code_sources]
            code_sources = [code_sources[k] for k in _most_telling(codes, signals, _MOST_CODES)]
        levels = [np.unique(_read_level(rows, source)) for source in code_sources]
        return cls(_table(number_sources), scaling, kept, components, _table(code_sources), levels)

    @property
    def component_places(self) -> np.ndarray:
        """Where the components stand among the numbers."""
        return len(self.kept) + np.arange(self.components.count if self.components else 0)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' numbers, and their codes. An unseen level has the code after the last."""
        pieces = spans(len(rows), 1 + _CELLS_AT_ONCE // rows.shape[1])
        return np.vstack([self._numbers(rows[span]) for span in pieces]), self._codes(rows)

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        standard = self.scaling.standard(_read_all(rows, self.number_sources.tolist()))
        standard[np.isnan(standard)] = 0
        if self.components is None:
            return standard
        return np.hstack([standard[:, self.kept], self.components.project(standard)])

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        columns = []
        for source, levels in zip(self.code_sources.tolist(), self.levels, strict=True):
            values = _read_level(rows, source)
            codes = np.searchsorted(levels, values)
            columns.append(np.where(levels.take(codes, mode="clip") == values, codes, len(levels)))
        return side_by_side(columns, len(rows), np.int64)

    def owners(self, width: int) -> np.ndarray:
        """For each number, then each code, the parts of it that the `width` columns supply."""
        columns = sparse.eye_array(width, format="csr")
        numbers = columns[self.number_sources[:, 0]]
        parts = [numbers[self.kept].toarray(), columns[self.code_sources[:, 0]].toarray()]
        if self.components is not None:
            parts.insert(1, np.square(self.components.loadings.T) @ numbers)
        return np.vstack(parts)


def _sources(training: TrainingSet, sample: np.ndarray) -> tuple[list[Source], list[Source]]:
    numbers, codes, gap_patterns = [], [], set()
    for column, field in enumerate(training.coordinates):
        if field.role == "category":
            codes.append((column, VALUE))
            continue
        numbers.append((column, VALUE))
        gaps = np.isnan(sample[:, column])
        if gaps.tobytes() not in gap_patterns:
            gap_patterns.add(gaps.tobytes())
            codes.append((column, GAP))
        if field.role == "date" and not gaps.all():
            span = np.ptp(sample[~gaps, column])
            numbers += [(column, YEAR_SINE), (column, YEAR_COSINE)] * bool(span > 1.5 * _YEAR)
            numbers += [(column, HOUR)] * bool(span > 2 * _DAY)
            codes += [(column, WEEKDAY)] * bool(span > 14 * _DAY)
    return (
        [source for source in numbers if _varies(_read(sample, source))],
        [source for source in codes if _varies(_read_level(sample, source))],
    )


def _varies(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def _table(sources: list[Source]) -> np.ndarray:
    return np.array(sources, np.int64).reshape(-1, 2)


def _read(rows: np.ndarray, source: Source) -> np.ndarray:
    values, form = rows[:, source[0]], source[1]
    if form == VALUE:
        return values
    if form == GAP:
        return np.isnan(values) * 1.0
    if form == HOUR:
        return values % _DAY / 3600
    if form == WEEKDAY:
        return values // _DAY % 7
    return (np.sin if form == YEAR_SINE else np.cos)(values % _YEAR * (2 * np.pi / _YEAR))


def _read_all(rows: np.ndarray, sources: list[Source]) -> np.ndarray:
    columns = rows[:, [column for column, _ in sources]]
    for place, source in enumerate(sources):
        if source[1] != VALUE:
            columns[:, place] = _read(rows, source)
    return columns


def _read_level(rows: np.ndarray, source: Source) -> np.ndarray:
    """A gap counts as a level of its own."""
    values = _read(rows, source)
    return np.where(np.isnan(values), np.finfo(np.float64).min, values)


def _level_means(values: np.ndarray, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's count of rows, and its mean of each standardised signal."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(codes, signal) for signal in signals.T])
    means = sums / counts[:, None] - sums.sum(axis=0) / len(values)
    return counts, means


def _most_telling(columns: list[np.ndarray], signals: np.ndarray, count: int) -> np.ndarray:
    """The places of the columns whose levels explain the most beyond chance."""
    noise = signals.var(axis=0).sum()
    gains = []
    for column in columns:
        counts, means = _level_means(column, signals)
        gains.append((counts * np.square(means).sum(axis=1)).sum() - noise * (len(counts) - 1))
    return np.sort(np.argsort(-np.array(gains), kind="stable")[:count])


def _jagged(numbers: np.ndarray, signals: np.ndarray) -> list[int]:
    """Numbers, such as the hour, whose adjacent values differ as much as categories do."""
    most, noise = min(_JAGGED_LEVELS, len(numbers) / _JAGGED_ROWS_PER_LEVEL), signals[:, 0].var()
    evidence = {}
    for place, column in enumerate(numbers.T):
        counts, means = _level_means(column, signals[:, :1])
        if 4 < len(counts) <= most and noise > 0:
            chance = noise * (1 / counts[2:] + 4 / counts[1:-1] + 1 / counts[:-2])
            bends = np.diff(means[:, 0], 2) ** 2 / chance
            evidence[place] = (bends - 1).sum() / np.sqrt(4 * len(bends))
    strongest = sorted(evidence, key=lambda place: -evidence[place])[:_MOST_JAGGED]
    return [place for place in strongest if evidence[place] > _JAGGED_EVIDENCE]
