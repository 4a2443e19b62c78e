"""The learned parameters of an Auto model in format 2, as format 3 holds them.

Format 3 has other keys, holds the constants that format 2 left in the code, and has no *slots*.
Those were coordinates of the encoded matrix, each with one term of a text. Without them the other
coordinates have new numbers.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.table import Schema
from nearkin.table.kinds.free_text import TextField

State = dict[str, Any]


class Renumbering(NamedTuple):
    """From the old coordinates of a model to the new."""

    kept: np.ndarray  # whether each old one stays
    places: np.ndarray  # its new number; for a slot, that of its text's first component
    n_terms: dict[int, int]  # the size of each text's vocabulary, by the same number

    def __call__(self, old: Any) -> Any:
        """New numbers for old ones. The principal components come after the coordinates."""
        width = len(self.places)
        inside = self.places[np.minimum(old, width - 1)]
        return np.where(old < width, inside, old - np.sum(~self.kept))

    def sources(self, old: np.ndarray) -> np.ndarray:
        """For features, each of which is a form and two coordinates."""
        return np.column_stack([old[:, 0], self(old[:, 1:])])


def drop_slots(state: State) -> Renumbering:
    """Take the slots out of the state's `rows` and `columns`."""
    owners: list[int] = []  # by the schema's order, as are the next two
    is_slot, n_terms, width = [], {}, 0
    for field in Schema.from_state(state["schema"]).used:
        owners += range(width, width + field.width)
        is_slot += [False] * field.width
        width += field.width
        if isinstance(field, TextField):
            first, n_slots = width - field.vocabulary.n_components, field.vocabulary.most_terms
            owners += [first] * n_slots
            is_slot += [True] * n_slots
            n_terms[first] = len(field.vocabulary)
    owned, kept = np.array(owners)[state["columns"]], ~np.array(is_slot)[state["columns"]]
    state["rows"], state["columns"] = state["rows"][:, kept], owned[kept]
    places = np.argsort(state["columns"])
    return Renumbering(kept, places[owned], {int(places[at]): n for at, n in n_terms.items()})


def model_of(old: State, n_classes: int, new: Renumbering, tails: State) -> State:
    """One of the state's `models`."""
    origin, unit = old["units"]
    if n_classes:
        task = {"kind": "classification", "n_outputs": n_classes}
    else:
        task = {"kind": "regression", "origin": origin, "unit": unit}
    if "plain" in old:
        weights, parameters = old["plain"]["column_weights"], _plain(old["plain"], new, tails)
    else:
        weights, parameters = old["ensemble"]["column_weights"], _ensemble(old["ensemble"], new)
    if horizon := old["horizon"]:
        horizon |= {"time_proxies": new(horizon["clocks"])}
    return {key: old[key] for key in ("weights", "groups", "folds", "selection")} | {
        "roles": np.array(old["roles"])[new.kept].tolist(),
        "task": task,
        "parameters": parameters | {"column_weights": np.bincount(new.places, weights)},
        "balance": None,
        "calibration": _calibration(old["calibration"], n_classes),
        "cell_rules": {
            "donor_weights": (0.8 * weights + 0.2 / len(weights))[new.kept],
            "donors": 9,
            "scale_rows": 20_000,
            "rare_gaps": 0.05,
            "fewest_gaps": 5,
            "far": 0.25,
            "range_rows": 2000,
        },
        "far_distance": old["reach"],
        "horizon": horizon,
    }


def _calibration(old: State, n_classes: int) -> State:
    """An interval was centred on the prediction, with one shape for all rows and no limits."""
    scores = old | {
        "values": old["scores"],
        "categories": old["classes"],
        "censored": np.zeros(len(old["scores"]), np.int64),
        "clusters": old["evidence"],
        "margin": 0.5,
    }
    shared = old | {"scores": scores, "recent_losses": old["recent"]}
    if n_classes:
        return shared | {"kind": "sets", "fewest_per_class": 20, "fewest_pooled": 5}
    spread = {key: old[key] for key in ("trust", "cushion")} | {
        "slopes": np.zeros(6),
        "ranges": np.zeros((2, 6)),
        "pivot": 0.0,
        "least_size": 1.0,
        "scale_effect": None,
        "edges": np.zeros(0),
        "skew_effect": None,
        "skew_edges": np.zeros(0),
        "bandwidths": np.ones(2),
    }
    support = {"limits": np.array([-np.inf, np.inf]), "whole": False}
    distribution = {"spread": spread, "support": support, "symmetric": True, "freedom": 8}
    return shared | distribution | {"kind": "distribution"}


def _plain(old: State, new: Renumbering, tails: State) -> State:
    space = old["space"]
    space |= {
        "owners": new(space["owners"]),
        "scaling": {"centres": space["centres"], "spreads": space["spreads"], "tails": tails},
        "metric_name": space["metric"],
    }
    return old | {"kind": "plain"}


def _ensemble(old: State, new: Renumbering) -> State:
    link, features = old["link"], _features(old["features"], new)
    low, high = link["tame"].tolist()
    gam = {
        "features": features,
        "link": link | {"kind": link["name"], "low": low, "high": high, "scale_floor": 0.05},
        "models": [_additive_model(own["trend"], features) for own in old["views"]],
        "extrapolation": old["edges"]
        | {"sources": new.sources(old["edges"]["sources"]), "farthest": 2.0},
        "importances": old["trend_shares"],
        "pairs": old["pairs"],
    }
    blend, parts = old["blend"], old["blend"]["parts"]
    has_classes, overshoot = link["name"] in ("logit", "none"), 0.25 * (high - low)
    blend |= {
        "kind": "classes" if has_classes else "values",
        "parts": parts[:-1],
        "prior_part": parts[-1],
        "reach": [low - overshoot, high + overshoot],
        "limits": blend["limits"].tolist(),
    }
    members = {
        "inputs": {
            "gam": gam,
            "encodings": [own["level_means"] for own in old["views"]],
            "supervised": _knots(old["supervised"]),
        },
        "members": [own | {"inputs": own["views"]} for own in old["members"]],
        "merges": old["merges"],
        "shortlist": old["shortlist"],
        "n_close": 31 if has_classes else 39,
        "faint_axis": 0.003,
    }
    codes = old["class_codes"]
    return {"kind": "learned", "members": members, "blend": blend, "class_codes": codes}


def _features(old: State, new: Renumbering) -> State:
    firsts = [int(new(own["slots"][0])) for own in old["texts"]]
    return {
        "wide": [own | {"columns": new(own["columns"])} for own in old["wide"]],
        "vectors": [own | {"columns": new(own["columns"])} for own in old["vectors"]],
        "texts": [{"coordinate": first, "n_terms": new.n_terms[first]} for first in firsts],
        "numbers": _knots(old["numbers"]) | {"sources": new.sources(old["numbers"]["sources"])},
        "categories": _knots(old["codes"]) | {"sources": new.sources(old["codes"]["sources"])},
        "crosses": _knots(old["combinations"]),
        "knot_bins": old["knot_bins"],
        "width": int(new.kept.sum()),
    }


def _knots(old: State) -> State:
    return old | {"values": old["knots"]}


def _additive_model(old: State, features: State) -> State:
    sizes = [np.diff(features[kind]["starts"]) for kind in ("numbers", "categories", "crosses")]
    slopes = list(old["slopes"])
    for block, text in enumerate(features["texts"]):  # they ended with the last term in any slot
        slopes[block] = np.pad(slopes[block], [(0, text["n_terms"] - len(slopes[block])), (0, 0)])
    return old | {
        "starts": np.append(0, np.cumsum(np.concatenate(sizes) + 2)),
        "term_slopes": slopes,
        "factors": old["chief"],
        "factor_tables": old["factors"],
    }
