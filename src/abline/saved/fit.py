"""SavedFit: what `load` returns. It has the estimates and the predictor of a fit, and none of its rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import numpy as np

from abline.data.source import Source
from abline.formula.design import RESPONSE, Batch
from abline.formula.sample import Sample
from abline.incomplete.pool import PooledFit
from abline.inference.covariance import Covariance
from abline.inference.retransform import Smearing, inverse_of, monotone_inverse_of
from abline.models import prediction
from abline.models.abilities import Derived, Parts
from abline.models.categories.fit import CategoryFit
from abline.models.fit import Fit, ResponseFit
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.fit import QUADRATURE_POINTS
from abline.models.mixed.predictor import MixedPredictor
from abline.models.model import Member, Model
from abline.models.nls.mixed_predictor import GroupCurvePredictor
from abline.models.predictor import Predictor
from abline.models.record import Statistics
from abline.models.side_by_side import design_statistics
from abline.models.system.fit import SystemFit
from abline.results.document import Block
from abline.results.errors import AblineError, warn
from abline.results.table import Table
from abline.results.wording import count
from abline.saved.absent import WITH_DATA, NeedsRows

OF_ROWS = (
    Member.SCORES,
    Member.ROW_STATISTICS,
    Member.DELETION,
    Member.NESTING,
    Member.BOOTSTRAP,
    Member.SENSITIVITY,
)


class NotSaved(AblineError, AttributeError):
    """A member that the fit did not keep. `hasattr` takes it for a missing one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedModel(Model):
    """
    Attributes:
        arguments: The options of the call, but for those that were `arrays`.
        equation: The name of the equation, if the fit is one of a system's.
    """

    verb: str  # type: ignore[misc]
    heading: str
    printed: str
    arguments: Mapping[str, Any]
    arrays: tuple[str, ...]
    omitted: tuple[int, ...]
    equation: str | None
    lacking: Mapping[Member, str]

    @property
    def text(self) -> str:
        return self.printed

    @property
    def title(self) -> str:
        return self.heading

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {**dict.fromkeys(OF_ROWS, WITH_DATA), **self.lacking}

    def options(self) -> dict[str, object]:
        return dict(self.arguments)

    def fit(self, sample: Sample, start: Fit | None = None) -> NoReturn:
        raise NeedsRows.for_("fitting again")


@dataclass(frozen=True)
class SavedCovariance(Covariance):
    """A sandwich, by its name and the arguments that chose it."""

    label: str
    given: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.label

    def arguments(self) -> dict[str, object]:
        return dict(self.given)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SavedFit(ResponseFit, Derived):
    """A fit without its rows. It prints, tests and predicts; for the rest, load it with `data=`.

    Attributes:
        grounds: What `ab.table` says of its absorbed effects, covariance and clusters.
        smeared: The arguments of a Smearing, within rows' `own` groups and for the `population`.
        content: The model as its file has it, which `save` writes again.
    """

    model: SavedModel
    numbers: Statistics
    grounds: Statistics
    blocks: Sequence[Block]
    named_tables: Mapping[str, Table]
    shown: Sequence[str]
    smeared: Mapping[str, Mapping[str, Any]]
    content: Mapping[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "named_tables" not in vars(self):
            raise AttributeError(name)
        if name in self.named_tables:  # such as variance_components()
            return lambda: self.named_tables[name]
        raise NotSaved(
            f"A loaded fit has no {name!r}. For all the members of a fit from {self.verb}: {WITH_DATA}."
        )

    def require_rows(self, purpose: str) -> NoReturn:
        raise NeedsRows.for_(purpose)

    def statistics(self) -> Statistics:
        return dict(self.numbers)

    def summary_blocks(self) -> Sequence[Block]:
        return self.blocks or [self.estimates.summary_table()]

    def tables(self) -> dict[str, Table]:
        return dict(self.named_tables)

    def reported(self) -> Sequence[str]:
        return self.shown

    def rebuilt(self, change: Callable[[Fit], Fit]) -> NoReturn:
        self.require_rows("another fit or covariance")

    def comparable(self) -> NoReturn:
        self.require_rows("comparing fits")

    def test_terms(self, type: int | None) -> NoReturn:
        self.require_rows("an analysis of variance")

    def smearing(self) -> Smearing:
        design = self.sample.design
        inverse = inverse_of(design.variables[RESPONSE], design.scope)
        target = "population" if _over_all_groups(self.predictor) else "own"
        if target not in self.smeared:
            self.require_rows(f"undoing {design.response} in this model")
        return Smearing(inverse, **self.smeared[target])

    def on_original_scale(self, new: Source | None) -> np.ndarray:
        design, smearing, centre = self.sample.design, self.smearing(), prediction.predict(self, new)
        monotone = monotone_inverse_of(design.variables[RESPONSE], design.scope)
        if beyond := int((np.abs(monotone(centre) - smearing.inverse(centre)) > 0).sum()):
            warn(
                f"{count(beyond, 'prediction is', 'predictions are')} outside the range in which "
                f"{design.response} can be undone, so the mean on the original scale is unreliable."
            )
        spread, points, weights = np.zeros(len(centre)), np.zeros(1), np.ones(1)
        if isinstance(predictor := self.predictor, MixedPredictor) and predictor.scope == "own":
            spread = prediction.rows_of(self, new).per_row(partial(_unknown_sd, predictor.effects))
            points, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS)
        means = np.zeros(len(centre))
        for point, weight in zip(points, weights / weights.sum(), strict=True):
            values = (centre + point * spread)[:, None] + smearing.errors
            means += weight * smearing.inverse(values) @ smearing.shares
        return means


def _over_all_groups(predictor: Predictor) -> bool:
    if isinstance(predictor, MixedPredictor):
        return predictor.scope != "own"
    return isinstance(predictor, GroupCurvePredictor) and predictor.population


def _unknown_sd(effects: RandomEffects, batch: Batch) -> np.ndarray:
    """Of what the data leave unknown of each row's effects."""
    of_known = np.maximum(effects.posterior.variances(effects.known(batch)), 0.0)
    return effects.sigma * np.sqrt(of_known + sum(effects.of_new_groups(batch)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SavedCategories(SavedFit):
    """With a column of predictions for each of its `outcomes`."""

    outcomes = CategoryFit.outcomes
    classify = CategoryFit.classify


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SavedSystem(SavedFit, Parts):
    """Its predictions are those of its saved `equations`."""

    equations: Mapping[str, SavedFit]

    equation = SystemFit.equation
    joined = SystemFit.joined  # type: ignore[assignment]
    joined_predictions = SystemFit.joined_predictions  # type: ignore[assignment]
    joined_intervals = SystemFit.joined_intervals  # type: ignore[assignment]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SavedPool(SavedFit, Parts):
    """Its predictions are pooled from those of its saved `fits`."""

    fits: Sequence[SavedFit]

    joined = PooledFit.joined  # type: ignore[assignment]
    joined_predictions = PooledFit.joined_predictions  # type: ignore[assignment]
    joined_intervals = PooledFit.joined_intervals  # type: ignore[assignment]


@design_statistics.register
def _saved_grounds(fit: SavedFit, count_clusters: bool) -> dict[str, Any]:
    return dict(fit.grounds)


def members(fit: Fit) -> list[Fit]:
    """The fits that make its predictions: a system's equations, a pool's fits, or itself."""
    if isinstance(fit, SystemFit | SavedSystem):
        return list(fit.equations.values())
    if isinstance(fit, PooledFit | SavedPool):
        return [member for part in fit.fits for member in members(part)]
    return [fit]
