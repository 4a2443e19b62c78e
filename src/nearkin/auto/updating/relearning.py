"""Fit again on stored rows, as `fit` would on the table that holds only those."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.idle_text import fit_without_idle_text
from nearkin.auto.fitting.reading import ColumnSettings, KnownTarget, read_training
from nearkin.auto.layout import Layout
from nearkin.auto.originals import ALONE
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError
from nearkin.table.rebuilding import Rebuilt


def relearned(
    fitted: Fitted, without: np.ndarray, columns: ColumnSettings, settings: VoteSettings
) -> Fitted:
    """The model of all but the stored rows at those positions. The rest keep their numbers."""
    old, training = fitted.layout, fitted.training
    kept = np.delete(np.arange(len(training)), without)
    kept = kept[np.argsort(old.row_numbers[kept])]
    if len(kept) < 2:
        raise InputError("That would leave fewer than 2 rows, from which nothing can be learned.")
    given, stored = old.originals.take(kept), old.in_table_order(training.rows[kept])
    cells = dict(given.cells)
    if old.subject_name and given.subjects is not None:
        cells[old.subject_name] = np.where(given.subjects == ALONE, "", given.subjects.astype(str))
    rebuilt = Rebuilt.of(old.schema, stored, cells, given.numbers, old.subject_name)
    target = KnownTarget(*old.target.restricted(training.targets[kept]))
    columns = columns._replace(id_column=old.id_name, infer=rebuilt.infer)
    groups = None if given.groups is None else pa.array(given.groups, mask=given.groups == ALONE)

    def read(idle: set[str]) -> tuple[Layout, TrainingSet]:
        layout, rows = read_training(
            rebuilt.table, target, groups, given.weights, old.target.task, columns,
            training.n_jobs, idle,
        )  # fmt: skip
        # Keys stood in for labels, and must stay as they are to meet those of later rows.
        same, fresh = given.take(layout.row_numbers), layout.originals
        is_same_subject = layout.subject_name == old.subject_name and same.subjects is not None
        originals = replace(
            same,
            n_learned=len(rows),
            cells=fresh.cells,
            subjects=same.subjects if is_same_subject else fresh.subjects,
        )
        return replace(layout, originals=originals), rows

    return fit_without_idle_text(*read(set()), settings, read)
