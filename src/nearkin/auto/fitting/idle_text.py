"""Free text that does not help leaves no trace in a model: no weight, cells or vocabulary."""

import warnings
from collections.abc import Callable

from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.schemes import fit_models
from nearkin.auto.fitting.selection import VoteSettings, fit_model
from nearkin.auto.layout import Layout
from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import NearkinWarning


def fit_without_idle_text(
    layout: Layout,
    training: TrainingSet,
    settings: VoteSettings,
    read: Callable[[set[str]], tuple[Layout, TrainingSet]],
) -> Fitted:
    """Fit, and if some text got no weight, `read` the table without it and fit again."""
    idle: set[str] = set()
    while True:
        main = fit_model(training, settings)
        pairs = zip(layout.coordinates, main.column_weights, strict=True)
        weighted = {coordinate.name for coordinate, weight in pairs if weight}
        if weighted >= {*layout.texts} or not weighted:
            return fit_models(layout, training, settings, main)
        idle |= {*layout.texts} - weighted
        with warnings.catch_warnings(action="ignore", category=NearkinWarning):  # said already
            layout, training = read(idle)
