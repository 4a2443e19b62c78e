"""What an audit finds, as plain data."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.table import Table
from rich.text import Text

from nearkin.core.display import cell, counted, rendered, text_table
from nearkin.core.python_values import jsonable
from nearkin.explain.rows import Row

WRONG_LABEL, CONFLICT, OUTLIER = "wrong label", "conflicting duplicate", "outlier"
HEADINGS = {
    WRONG_LABEL: "Likely wrong labels",
    CONFLICT: "Duplicates that disagree",
    OUTLIER: "Outliers",
}
_PRINTED = 10  # of each kind


@dataclass(frozen=True)
class Finding(Row):
    """A suspect row.

    Attributes
    ----------
    issue : {"wrong label", "conflicting duplicate", "outlier"}
    score : float
        Higher is more suspect, among findings of one issue.
    expected : object
        The target that its neighbours suggest; None for an outlier.
    reason : str
    neighbors : list of Row
        The rows that say so.
    """

    issue: str
    score: float
    expected: Any
    reason: str
    neighbors: list[Row]

    @classmethod
    def of(
        cls, row: Row, issue: str, score: float, expected: Any, reason: str, neighbors: list[Row]
    ) -> "Finding":
        return cls(
            row.row, row.id, row.target, row.values, issue, score, expected, reason, neighbors
        )


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` returns.

    Attributes
    ----------
    findings : list of Finding
        Wrong labels, then conflicting duplicates, then outliers, each from the most suspect down.
    label_scores : ndarray or None
        For every row, in the table's order, how strongly its neighbours contradict its target.
        NaN for a row with no target.
    outlier_scores : ndarray
        For every row, its distance from its nearest rows or from the dense core of the table, as
        a multiple of the usual such distance, whichever is more.
    targets, ids : list or None
        Every row's target and identifier.
    """

    findings: list[Finding]
    label_scores: np.ndarray | None
    outlier_scores: np.ndarray
    targets: list[Any] | None
    ids: list[Any] | None

    def of(self, issue: str) -> list[Finding]:
        """The findings of one issue."""
        return [finding for finding in self.findings if finding.issue == issue]

    def to_frame(self) -> pd.DataFrame:
        """A pandas frame with one line for every row of the table, the most suspect first.

        Its columns are `row`, `id`, `issue`, `label_score`, `outlier_score`, `target`, `expected`,
        `reason` and `neighbors`, less those that do not apply. `issue` is empty for a sound row.
        """
        by_row: dict[int, list[Finding]] = {}
        for finding in self.findings:
            by_row.setdefault(finding.row, []).append(finding)
        scores = self.outlier_scores if self.label_scores is None else self.label_scores
        order = list(dict.fromkeys([*by_row, *np.argsort(-scores, kind="stable").tolist()]))
        found = [by_row.get(row, []) for row in order]

        def ordered(values: Any) -> Any:
            return None if values is None else [values[row] for row in order]

        columns = {
            "row": order,
            "id": ordered(self.ids),
            "issue": ["; ".join(finding.issue for finding in own) for own in found],
            "label_score": ordered(self.label_scores),
            "outlier_score": ordered(self.outlier_scores),
            "target": ordered(self.targets),
            "expected": self.targets
            and pd.array([own[0].expected if own else None for own in found]),
            "reason": [" ".join(finding.reason for finding in own) for own in found],
            "neighbors": [_numbers(own[0]) if own else "" for own in found],
        }
        return pd.DataFrame(
            {name: column for name, column in columns.items() if column is not None}
        )

    def to_dict(self) -> dict[str, Any]:
        """The number of rows and the findings, in JSON's types."""
        return jsonable(
            {"rows": len(self.outlier_scores), "findings": [*map(asdict, self.findings)]}
        )

    def __repr__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Text | Table]:
        suspects = len({finding.row for finding in self.findings})
        yield Text(f"Suspect rows: {suspects:,} of {len(self.outlier_scores):,}.")
        for issue, heading in HEADINGS.items():
            if findings := self.of(issue):
                shown = f", of which the first {_PRINTED}" * (len(findings) > _PRINTED)
                yield Text(f"\n{heading}: {counted(len(findings), 'row')}{shown}", style="bold")
                yield self._table(findings[:_PRINTED])

    def _table(self, findings: list[Finding]) -> Table:
        header = ["row", *["id"] * bool(self.ids), "why", "neighbours"]
        lines = [
            [found.row, *[cell(found.id, 24)] * bool(self.ids), found.reason, _numbers(found)]
            for found in findings
        ]
        return text_table(header, lines, numbers=[0])


def _numbers(finding: Finding) -> str:
    return " ".join(str(neighbor.row) for neighbor in finding.neighbors)
