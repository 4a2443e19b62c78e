"""What an Auto estimator saves in a model file, through `core/codec.py`.

The file holds the cells of the stored rows and the learned parameters. The encoded rows, their
embeddings and the search index are all derived from those.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, cast

import numpy as np

from nearkin.auto.balance import Balance
from nearkin.auto.calibration import Calibration, calibration_for
from nearkin.auto.encoder import Encoder
from nearkin.auto.ensemble import Ensemble
from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.schemes import fit_all
from nearkin.auto.forecaster import Forecaster
from nearkin.auto.model import Model
from nearkin.auto.monotone import MonotoneOffset
from nearkin.auto.plain import Plain, VoteSettings
from nearkin.auto.task import Regression, Task
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty import CellRules, Horizon
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.distance import Tails
from nearkin.validation.plan import Scheme

_MOST_FOLDS = 2**10


@dataclass(frozen=True, eq=False)
class SavedModel:
    """One `Model`: its own view of the stored rows, and then its fields."""

    roles: list[str]
    task: Task
    weights: Annotated[np.ndarray, Floats("rows", least=POSITIVE)]
    groups: Annotated[np.ndarray, Integers("rows")]
    folds: Annotated[np.ndarray, Integers("rows")]
    parameters: Plain | Ensemble | Forecaster
    balance: Balance | None
    calibration: Calibration
    cell_rules: CellRules
    far_distance: Annotated[float, Floats(least=1e-300)]
    selection: dict[str, Any]
    horizon: Horizon | None

    @classmethod
    def of(cls, model: Model) -> Self:
        training = model.training
        return cls(
            [coordinate.role for coordinate in training.coordinates],
            training.task,
            training.weights,
            training.groups,
            training.folds,
            model.parameters,
            model.balance,
            model.calibration,
            model.cell_rules,
            model.far_distance,
            model.selection,
            model.horizon,
        )

    def restored(self, stored: TrainingSet) -> Model:
        """The model over the stored rows, if it is one of such rows."""
        self._check_reads(stored)
        training = replace(
            stored.with_roles(dict(enumerate(self.roles))),
            task=self.task,
            weights=self.weights,
            groups=_renumbered(self.groups),
            folds=self.folds,
        )
        self.parameters.check_reads(training.rates)
        self.calibration.check_reads(training)
        return Model(
            self.parameters,
            training,
            self.parameters.over(training.rates),
            self.balance,
            self.calibration,
            self.cell_rules,
            self.far_distance,
            self.selection,
            self.horizon,
        )

    def _check_reads(self, stored: TrainingSet) -> None:
        task, width = self.task, len(stored.coordinates)
        pairs = zip(self.roles, stored.coordinates, strict=True)
        require(all(role in (own.role, "cycles", "unused") for role, own in pairs))
        require((task.kind, task.n_outputs) == (stored.task.kind, stored.task.n_outputs))
        require(len(self.weights) == len(stored) and self.folds.max() < _MOST_FOLDS)
        require(len(self.parameters.column_weights) == len(self.cell_rules.donor_weights) == width)
        require(isinstance(self.calibration, calibration_for(task)))
        require(self.balance is None or isinstance(task, Regression))
        if self.horizon:
            require(len(stored.layout.time) and np.all(self.horizon.time_proxies < width))


@dataclass(frozen=True, eq=False)
class Saved:
    """One `Fitted`."""

    encoder: Encoder
    targets: Annotated[np.ndarray, Floats("rows")]
    groups: Annotated[np.ndarray, Integers("rows")]
    settings: VoteSettings
    tails: Tails
    offset: MonotoneOffset | None
    leaks: dict[str, float]
    models: dict[Scheme, SavedModel] | None  # None if they must be learned again

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        training = fitted.training
        models = {scheme: SavedModel.of(model) for scheme, model in fitted.models.items()}
        rows = fitted.encoder, training.targets, training.groups
        offset = cast(MonotoneOffset | None, training.offset)
        return cls(*rows, fitted.settings, training.tails, offset, fitted.leaks, models)

    def restored(self, n_jobs: int | None) -> Fitted:
        """The fitted state, ready to answer."""
        encoder, classes = self.encoder, self.encoder.target.classes
        targets = self.targets if classes is None else self.targets.astype(np.int64)
        rows, groups = encoder.encode_stored(), _renumbered(self.groups)
        stored = encoder.training_set(rows, targets, groups, None, n_jobs)
        if self.models is None:
            return fit_all(encoder, stored, self.settings)
        if self.offset:
            self.offset.check_reads(stored)
        stored = replace(stored, tails=self.tails, offset=self.offset)
        models = {scheme: model.restored(stored) for scheme, model in self.models.items()}
        return Fitted(encoder, models, self.settings, self.leaks)

    def check(self) -> None:
        encoder, classes = self.encoder, self.encoder.target.classes
        require(len(self.targets) == len(encoder.store))
        require(classes is None or np.isin(self.targets, np.arange(len(classes))).all())
        if self.models is not None:
            require("random" in self.models)
            require("later" not in self.models or len(encoder.layout.time))
            require("group" not in self.models or len(encoder.layout.subject))


def _renumbered(groups: np.ndarray) -> np.ndarray:
    """Groups numbered from 0 without holes, so that no number in a file can claim much memory."""
    return np.unique(groups, return_inverse=True)[1]
