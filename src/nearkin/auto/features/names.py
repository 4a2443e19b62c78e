"""Readable names for the features that are made of two columns."""

from collections.abc import Sequence

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.features import Features
from nearkin.kernels.learning.lookup import DIFFERENCE, RATIO
from nearkin.table import Coordinate

_SIGNS = {DIFFERENCE: "-", RATIO: "/"}


def pair_names(
    features: Features, shares: np.ndarray, coordinates: Sequence[Coordinate]
) -> list[str]:
    """Such as `debt / income`, and `month × contact` for a combination with a large trend share."""
    names = [
        f"{coordinates[a].name} {_SIGNS[form]} {coordinates[b].name}"
        for form, a, b in features.numbers.sources.tolist()
        if form in _SIGNS
    ]
    first = features.n_singles
    if (named := shares[first : len(features.sizes)] >= recipe.NAMED_SHARE).any():
        chief = np.argmax(features.owners(), axis=1)
        pairs = chief[features.combinations.sources[named, 1:]].tolist()
        names += [f"{coordinates[a].name} × {coordinates[b].name}" for a, b in pairs]
    return list(dict.fromkeys(names))
