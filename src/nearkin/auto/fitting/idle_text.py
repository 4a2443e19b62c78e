"""Text or a vector that does not help leaves no trace in a model: no weight, cell or term."""

import warnings
from collections.abc import Callable

from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.schemes import fit_models
from nearkin.auto.fitting.selection import fit_model
from nearkin.auto.layout import Layout
from nearkin.auto.plain import VoteSettings
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import NearkinWarning
from nearkin.table.kinds.vector import VectorField


def fit_without_idle_text(
    layout: Layout,
    training: TrainingSet,
    settings: VoteSettings,
    read: Callable[[set[str]], tuple[Layout, TrainingSet]],
) -> Fitted:
    """Fit, and if such a column got no weight, `read` the table without it and fit again."""
    idle: set[str] = set()
    while True:
        main = fit_model(training, settings)
        pairs = zip(layout.coordinates, main.column_weights, strict=True)
        weighted = {coordinate.name for coordinate, weight in pairs if weight}
        vectors = {field.name for field in layout.schema.used if isinstance(field, VectorField)}
        useless = (vectors | {*layout.texts}) - weighted
        if not (useless and weighted):
            return fit_models(layout, training, settings, main)
        idle |= useless
        with warnings.catch_warnings(action="ignore", category=NearkinWarning):  # said already
            layout, training = read(idle)
