"""`forget` and `relearn`: fit again on the stored rows, or on all but some.

A row leaves its mark on levels, vocabularies, knots and every learned parameter. So the only exact
way to remove it is to fit on the others (exact unlearning), from the cells in the store.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.auto.columns import ColumnSettings
from nearkin.auto.encoder import Encoder
from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.schemes import fit_all
from nearkin.auto.plain import VoteSettings
from nearkin.auto.reading import KnownTarget, read_training
from nearkin.auto.training_set import TrainingSet
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.table.frames import as_column
from nearkin.table.reinference import infer_again, stored_table
from nearkin.table.store import NO_GROUP, Store
from nearkin.table.text import listed, quoted

_UNCHANGED = "The model is unchanged."
_UNSET = ("", "None", "NaN", "nan", "null", "NULL", "undefined")  # as programs print no value


def relearned(
    fitted: Fitted, without: np.ndarray, columns: ColumnSettings, settings: VoteSettings
) -> Fitted:
    """The model that `fit` gives for all but the stored rows at the positions `without`."""
    old, training = fitted.encoder, fitted.training
    kept = np.delete(np.arange(len(training)), without)
    kept = kept[np.argsort(old.row_numbers[kept])]  # as they were given
    if len(kept) < 2:
        raise InputError("That would leave fewer than 2 rows, from which nothing can be learned.")
    store = old.store.take(kept)
    X = stored_table(store, old.schema, old.id_name, old.keyed_subject)
    y = KnownTarget(*old.target.restricted(training.targets[kept]))
    groups = None if store.groups is None else pa.array(store.groups, mask=store.groups == NO_GROUP)
    columns = columns._replace(
        id_column=old.id_name,
        exposure_column=old.exposure_name,
        infer=partial(infer_again, store, old.schema),
    )

    def read(useless: set[str]) -> tuple[Encoder, TrainingSet]:
        encoder, rows = read_training(
            X, y, groups, store.weights, old.target.task, columns, *training.hardware, useless
        )
        return _as_first_given(encoder, old, store), rows

    return fit_all(*read(set()), settings, read)


def _as_first_given(new: Encoder, old: Encoder, store: Store) -> Encoder:
    """An encoder that was read from `store`, with the numbers, keys and names that `old` had.

    Reading numbered the rows from 0, and hashed the keys that stood in for labels. But a row's
    number never changes, and a key must still match that of a later row with the same label.
    """
    given = store.take(new.row_numbers)
    keeps_subjects = new.subject_names == old.subject_names and given.subjects is not None
    subjects = given.subjects if keeps_subjects else new.store.subjects
    return replace(
        new,
        store=replace(given, cells=new.store.cells, subjects=subjects),
        weight_name=old.weight_name,
        group_name=old.group_name,
        numbered_by=old.numbered_by,
        strays=replace(new.strays, numbers=store.row_numbers[new.strays.numbers]),
    )


# Which rows are meant. Forgetting destroys data, so nothing here guesses.


def stored_positions(encoder: Encoder, ids: Any, numbers: Any) -> np.ndarray:
    """Where the rows with these identifiers, and those with these row numbers, are stored."""
    return np.union1d(_positions_of_ids(encoder, ids), _positions_of_numbers(encoder, numbers))


def _positions_of_ids(encoder: Encoder, ids: Any) -> np.ndarray:
    """Where the rows with these values of the id column are stored.

    With no id column they are row numbers, unless they could as well be a column's values.
    """
    wanted = _as_texts(ids)
    if encoder.ids is not None:
        return _find(wanted, encoder.ids.tolist(), quoted(encoder.id_name))
    if wanted and (column := encoder.numbered_by):
        raise InputError(
            f"{listed(wanted, 3)} may mean a row's number or its {quoted(column)}, and the model "
            f"has no id column. {_UNCHANGED} To forget rows by {quoted(column)}, fit with that as "
            "the id column. To forget them by number, use forget(rows=...).",
            "rows",
        )
    return _positions_of_numbers(encoder, wanted)


def _positions_of_numbers(encoder: Encoder, numbers: Any) -> np.ndarray:
    """Where the rows with these row numbers are stored."""
    return _find(_as_texts(numbers), encoder.row_numbers.astype(str).tolist(), "row number")


def _find(wanted: list[str], names: list[str | None], noun: str) -> np.ndarray:
    """The positions of the `wanted` among the rows' `names`. Each must be there, and asked once."""
    if gaps := [text for text in wanted if text in _UNSET]:
        raise InputError(f"{quoted(gaps[0])} cannot be the {noun} of a row. {_UNCHANGED}")
    if repeated := [text for text, count in Counter(wanted).items() if count > 1]:
        raise InputError(f"The {noun} {listed(repeated)} is given more than once. {_UNCHANGED}")
    stored, sought = [text and text.strip() for text in names], set(wanted)
    positions = [position for position, text in enumerate(stored) if text in sought]
    found = Counter(stored[position] for position in positions)
    if unknown := [text for text in wanted if text not in found]:
        raise InputError(f"No stored row has the {noun} {listed(unknown)}. {_UNCHANGED}")
    if shared := [text for text in wanted if found[text] > 1]:
        count = counted(sum(found[text] for text in shared), "row")
        warn(f"Forgetting all {count} that share the {noun} {listed(shared)}.")
    return np.array(positions, np.int64)


def _as_texts(ids: Any) -> list[str]:
    """One identifier or several as text, so that 7, 7.0 and "7" name the same row."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        ids = [ids]
    column = as_column(ids if hasattr(ids, "shape") else list(ids), "list of rows to forget")
    if column.holds == "boolean":
        raise InputError("Rows are forgotten by their identifiers or numbers, not by a mask.")
    return [(text or "").strip() for text in column.texts()]
