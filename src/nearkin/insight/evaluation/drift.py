"""How a table differs from a model's training rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from nearkin.auto import Assessment
from nearkin.core.display import counted, percent
from nearkin.table.text import quoted

# About one row in a hundred of a table like the training rows is far from them by chance.
_DRIFTED_SHARE, _DRIFTED_ROWS = 0.05, 5
_NAMED_COLUMNS = 4


@dataclass
class Drift:
    """A tally over the batches of a table.

    Attributes
    ----------
    rows, far_rows, later_rows, new_subject_rows : int
        How many rows there are, and how many are far from all training rows, later than them, or
        of a subject that they lack.
    far_columns : dict
        For each column, the number of far rows that it helps to make far.
    unseen, filled : dict
        For each column, how many cells hold a new category, or are gaps that had to be guessed.
    """

    rows: int = 0
    far_rows: int = 0
    later_rows: int = 0
    new_subject_rows: int = 0
    far_columns: dict[str, int] = field(default_factory=dict)
    unseen: dict[str, int] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)

    def add(self, answer: Assessment) -> None:
        self.rows += len(answer.remote)
        self.far_rows += int(answer.remote.sum())
        self.later_rows += int(answer.later.sum())
        self.new_subject_rows += int(answer.new_subject.sum())
        self.far_columns = _summed(self.far_columns, answer.far_columns)
        self.unseen = _summed(self.unseen, answer.unseen)
        self.filled = _summed(self.filled, answer.filled)

    def notes(self) -> Iterator[str]:
        causes = [f"{quoted(name)} ({count:,})" for name, count in self.far_columns.items()]
        where = f", in {_first_few(causes)}" if causes else ""
        far = counted(self.far_rows, "row")
        if self.far_rows >= max(_DRIFTED_ROWS, _DRIFTED_SHARE * self.rows):
            share = percent(self.far_rows / self.rows, 0)
            yield f"The table has drifted: {far} ({share}) are far from all training rows{where}."
        elif self.far_rows:
            yield f"Far from all training rows, so less sure: {far}{where}."
        if self.later_rows:
            yield f"Later than all training rows: {counted(self.later_rows, 'row')}."
        if self.new_subject_rows:
            yield f"Of a new subject: {counted(self.new_subject_rows, 'row')}."
        for what, counts in (("Unseen categories", self.unseen), ("Guessed gaps", self.filled)):
            cells = [f"{quoted(name)}: {counted(count, 'cell')}" for name, count in counts.items()]
            if cells:
                yield f"{what} in {_first_few(cells)}."


def _summed(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict((Counter(first) + Counter(second)).most_common())


def _first_few(columns: list[str]) -> str:
    rest = len(columns) - _NAMED_COLUMNS
    return ", ".join(columns[:_NAMED_COLUMNS]) + f" and {counted(rest, 'more column')}" * (rest > 0)
