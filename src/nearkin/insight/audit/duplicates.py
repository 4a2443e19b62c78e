"""Rows that are equal in every column but the target."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from nearkin.core.display import cell, counted
from nearkin.insight.audit.findings import CONFLICT, Finding, Row
from nearkin.insight.audit.labels import WITNESSES

_FEW_ROWS, _COMMON, _NEARLY_ALL = 50, 0.5, 0.9


def conflict_findings(
    equals: np.ndarray, targets: np.ndarray, doubts: np.ndarray, row_at: Callable[[int], Row]
) -> list[Finding]:
    """Each row whose target is not the commonest among the rows that it equals.

    `doubts` settles a tie. It may cover only the first rows, and then only those are named.
    """
    checked, doubts = len(doubts), np.pad(doubts, (0, len(equals) - len(doubts)))
    order = np.lexsort([targets, doubts, equals])
    order = order[np.isin(equals[order], equals[:checked])]
    starts = np.flatnonzero(np.diff(equals[order], prepend=-1))
    mixed = np.maximum.reduceat(targets[order], starts) > np.minimum.reduceat(
        targets[order], starts
    )
    ends = np.append(starts[1:], len(order))
    # Where columns are so coarse that equal rows often disagree, only a lone dissenter is news.
    common = (ends - starts)[mixed].sum() > max(_FEW_ROWS, _COMMON * len(order))
    ranked = []
    for start, end in zip(starts[mixed], ends[mixed], strict=True):
        members = order[start:end]
        ((commonest, votes),) = Counter(targets[members].tolist()).most_common(1)
        if common and votes < _NEARLY_ALL * len(members):
            continue
        agreeing = targets[members] == commonest
        witnesses = sorted(map(row_at, members[agreeing][:WITNESSES]), key=lambda row: row.row)
        theirs = f"{counted(votes, 'identical row')} {'has' if votes == 1 else 'have'}"
        for place in members[~agreeing & (members < checked)].tolist():
            row, expected = row_at(place), witnesses[0].target
            reason = f"Recorded as {cell(row.target, 30)}, but {theirs} {cell(expected, 30)}."
            score = votes / len(members)
            finding = row.suspected(CONFLICT, score, expected, reason, witnesses)
            ranked.append(((-score, -doubts[place], place), finding))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]
