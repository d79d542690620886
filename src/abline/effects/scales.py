"""The scale on which adjusted means are compared: that of the model's link, wherever it has one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from abline.data.columns import Column
from abline.effects.grid import Grid, Values
from abline.effects.quantities import Quantities
from abline.likelihood.categories import Cumulative
from abline.models.categories.fit import CategoryPredictor, LatentPredictor
from abline.models.glmm.predictor import GlmmPredictor

GIVEN_EFFECTS = (
    "Like the coefficients, these compare rows that have the same random effects. The means are averaged "
    "over those effects, so comparing them directly can give another answer."
)


@dataclass(frozen=True, eq=False)
class Scale:
    """What comparisons are differences of.

    Attributes:
        subject: The same in words or, if the differences are shown as ratios, what those are ratios of.
        log_unit: If it is a logarithm, the natural log of its base.
        notes: How it was averaged.
        logged: Whether it is the logarithm of the grid's averages, rather than those averages.
    """

    grid: Grid
    subject: str
    log_unit: float | None
    notes: Sequence[str]
    logged: bool = False

    @classmethod
    def of(cls, grid: Grid) -> Scale:
        predictor, notes = grid.first.predictor, grid.first.notes
        if isinstance(predictor, CategoryPredictor) and isinstance(predictor.loss, Cumulative):
            return cls._of_order(grid, predictor.loss.link.name)
        if isinstance(predictor, GlmmPredictor) and predictor.link.name != "identity":
            grid = replace(grid, surfaces=[replace(own, on_link=True) for own in grid.surfaces])
            notes = [GIVEN_EFFECTS]
        elif predictor.link.name == "log" and not grid.first.on_link and not grid.is_undone:
            return cls(grid, grid.subject, 1.0, notes, logged=True)  # a mean of two parts
        return cls(grid, _subject(grid), grid.log_unit, notes)

    @classmethod
    def _of_order(cls, grid: Grid, link: str) -> Scale:
        """One comparison serves every cut between the outcomes."""
        surfaces = []
        for surface in grid.surfaces:
            own = cast(CategoryPredictor, surface.predictor)
            surfaces.append(
                replace(surface, predictor=LatentPredictor(own.design, own.estimates, loss=own.loss))
            )
        latent, response = replace(grid, surfaces=surfaces), grid.first.fit.sample.design.response
        if link == "logit":
            return cls(latent, f"the odds of a higher {response}", 1.0, [])
        return cls(latent, f"the latent mean of {response}, on the {link} scale", None, [])

    def averages(
        self, cells: Sequence[Mapping[str, Column]], at: Mapping[str, Values], grid: Grid, means: Quantities
    ) -> Quantities:
        """For each cell and outcome, given the `means` that a `grid` found for them."""
        found = means if self.grid is grid else self.grid.averages(cells, at)
        if not self.logged:
            return found
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = [np.column_stack([np.log(own[:, 0]), own[:, 1:] / own[:, :1]]) for own in found.sums]
        return replace(found, sums=sums)


def _subject(grid: Grid) -> str:
    surface, response = grid.first, grid.first.fit.sample.design.response
    link = surface.predictor.link.name if surface.on_link else "identity"
    if grid.log_unit:
        return surface.subject(response, chance="odds") if link == "logit" else grid.subject
    subject = surface.subject(response)
    return subject if link == "identity" else f"the {link.replace('_', ' ')} of {subject}"
