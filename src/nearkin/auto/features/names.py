"""Readable names for the features that are made of two columns."""

from collections.abc import Sequence

import numpy as np

from nearkin.auto.features.features import Features
from nearkin.kernels.learning.lookup import DIFFERENCE, RATIO
from nearkin.table import Coordinate

_SIGNS = {DIFFERENCE: "-", RATIO: "/"}


def pair_names(features: Features, coordinates: Sequence[Coordinate]) -> list[str]:
    """Such as `debt / income`, and `month × contact` for a combination."""
    names = [
        f"{coordinates[first].name} {_SIGNS[form]} {coordinates[second].name}"
        for form, first, second in features.numbers.sources.tolist()
        if form in _SIGNS
    ]
    if len(features.combinations):
        chief = np.argmax(features.owners(), axis=1)
        pairs = chief[features.combinations.sources[:, 1:]].tolist()
        names += [f"{coordinates[a].name} × {coordinates[b].name}" for a, b in pairs]
    return list(dict.fromkeys(names))
