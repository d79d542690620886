"""The reference grid of Searle, Speed and Milliken (1980): predictions averaged over a balanced table."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abline.data.columns import Column
from abline.effects.logarithms import LOGARITHMS
from abline.effects.quantities import Quantities
from abline.effects.rows import DataRows, rows_at_a_time
from abline.effects.surface import Surface
from abline.effects.variables import Levels, Variable, survey
from abline.formula.design import RESPONSE
from abline.formula.syntax import Call, Name
from abline.inference.retransform import derivative, inverse_of, monotone_inverse_of, undone_end
from abline.likelihood.links import Link, Power
from abline.models.fit import Fit
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.wording import listing

MOST_GRID_ROWS = 200_000
MOST_PREDICTIONS = 20_000_000

Values = Mapping[str, Column]  # a column's single values, by their labels


@dataclass(frozen=True, eq=False)
class Grid:
    """For one equation of a fit, or of those to several imputations."""

    surfaces: Sequence[Surface]
    variables: Mapping[str, Variable]

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> Grid:
        surfaces = [replace(own, on_link=own.has_link) for own in map(Surface.of, fits)]
        needs = surfaces[0].needs
        return cls(surfaces, survey([fit.sample for fit in fits], needs, needs.columns))

    @property
    def first(self) -> Surface:
        return self.surfaces[0]

    def values(self, name: str) -> Values:
        """A factor's levels, or a number's mean. As in emmeans, a number with two values is a factor."""
        variable = self.variables[name].in_two(only_zero_and_one=False)
        if variable.levels is not None:
            return variable.levels
        spread = variable.spread
        centred = abs(spread.mean) < 1e-14 * (spread.high - spread.low)  # zero, but for rounding
        mean = variable.at([0.0 if centred else spread.mean])
        return Levels([variable.short(mean)], mean.column)

    def averages(self, cells: Sequence[Mapping[str, Column]], at: Mapping[str, Values]) -> Quantities:
        """For each cell and outcome, with equal weights over the values of the other columns."""
        free = {name: at.get(name) or self.values(name) for name in self.variables if name not in cells[0]}
        rows = self._balanced(free)
        if len(rows) * len(cells) > MOST_PREDICTIONS:
            raise _too_large(free, len(rows) * len(cells), MOST_PREDICTIONS)
        step = rows_at_a_time(self.first.fit.sample)
        blocks = [rows.take(slice(first, first + step)) for first in range(0, len(rows), step)]

        sums, gaps = [], []
        for surface in self.surfaces:
            linear = surface.on_link and surface.fit.estimates.basis.aliases
            total = surface.total_and_gaps if linear else surface.total_at
            each = np.vstack([np.sum([total(own.having(cell)) for own in blocks], axis=0) for cell in cells])
            sums.append(each[:, : surface.shape[1]])
            gaps.append(each[:, surface.shape[1] :])
        return Quantities([surface.fit for surface in self.surfaces], sums, gaps=gaps)

    def taken_back(self, found: Quantities, level: float) -> dict[str, np.ndarray]:
        """`estimate std_error conf_low conf_high` on the scale of the data, and any `df`."""
        link, half_width = self.first.predictor.link, tails.critical(level, found.df)
        with np.errstate(all="ignore"):
            eta = found.values if self.first.on_link else link(found.values)
            mean = link.inverse(eta) if self.first.on_link else found.values
            se = found.se * np.abs(link.slope(eta)) if self.first.on_link else found.se
            half_width = half_width * (found.se if self.first.on_link else se / np.abs(link.slope(eta)))
            ends = [_short_of_the_pole(link, eta, side * half_width) for side in (-1, 1)]
            if inverse := self._inverse:
                se, ends = (
                    se * np.abs(derivative(inverse, mean)),
                    [undone_end(inverse, mean, e) for e in ends],
                )
                mean = inverse(mean)
        df = {"df": found.df} if found.has_df else {}
        ends = [np.minimum(*ends), np.maximum(*ends)]
        return {"estimate": mean, "std_error": se, **df, "conf_low": ends[0], "conf_high": ends[1]}

    @property
    def response(self) -> str:
        """What `taken_back` gives values of."""
        design = self.first.fit.sample.design
        return design.columns_of(RESPONSE)[0] if self._inverse else design.response

    @property
    def subject(self) -> str:
        """What the adjusted means are. A mean that is taken back is not the mean."""
        if not self.is_undone or self.first.predictor.estimand != "mean":
            return self.first.subject(self.response)
        return f"the geometric mean of {self.response}" if self.log_unit else f"the typical {self.response}"

    @property
    def is_undone(self) -> bool:
        return self._inverse is not None

    @cached_property
    def log_unit(self) -> float | None:
        """If its averages are logarithms of the response or of its odds, the natural log of their base."""
        link = self.first.predictor.link.name if self.first.on_link else "identity"
        if link in ("log", "logit") and not self.is_undone:
            return 1.0
        match self.first.fit.sample.design.formula.response:
            case Call(function, (Name(),)) if link == "identity" and self.is_undone:
                return LOGARITHMS.get(function)
        return None

    @cached_property
    def _inverse(self) -> Callable[[np.ndarray], np.ndarray] | None:
        design = self.first.fit.sample.design
        response = design.formula.response
        if response is None or isinstance(response, Name) or self.first.outcomes or self.first.is_probability:
            return None
        try:
            inverse_of(response, design.scope)
        except AblineError:  # as for cbind or a comparison: the left side is then the response
            return None
        return monotone_inverse_of(response, design.scope)

    def _balanced(self, free: Mapping[str, Values]) -> DataRows:
        """Rows in which the columns of each set are fully crossed. The sets are laid side by side."""
        sets = self._crossed(list(free))
        sizes = [math.prod(len(free[name]) for name in names) for names in sets]
        for names, size in zip(sets, sizes, strict=True):
            if size > MOST_GRID_ROWS:
                raise _too_large({name: free[name] for name in names}, size, MOST_GRID_ROWS)
        edges = np.unique(np.concatenate([[0.0, 1.0], *(np.arange(size) / size for size in sizes)]))
        columns = {}
        for names, size in zip(sets, sizes, strict=True):
            places = (size * (edges[1:] + edges[:-1]) / 2).astype(np.intp)
            for name in names:
                places, own = np.divmod(places, len(free[name]))
                columns[name] = Levels.of(free[name]).column[own]
        return DataRows(columns, np.diff(edges))

    def _crossed(self, names: list[str]) -> list[list[str]]:
        """The sets of columns that must be crossed. A sum of terms needs only those that share a term."""
        if not self.first.on_link or not self.first.has_terms:
            return [names]
        sets = [[name] for name in names]
        for together in self.first.together:
            joined = [own for own in sets if together.intersection(own)]
            if len(joined) > 1:
                sets = [*(own for own in sets if own not in joined), [name for own in joined for name in own]]
        return sets


def _short_of_the_pole(link: Link, eta: np.ndarray, shift: np.ndarray) -> np.ndarray:
    end = eta + shift
    return link.inverse(
        np.where(end * eta <= 0, np.copysign(0.0, eta), end) if isinstance(link, Power) else end
    )


def _too_large(free: Mapping[str, Values], size: int, limit: int) -> AblineError:
    factors = listing(f"{name} ({len(values):,})" for name, values in free.items() if len(values) > 1)
    return AblineError(
        f"To average over the levels of {factors} takes {size:,} predictions, and the limit is {limit:,}. "
        "Hold some of them at one level with at=, or use slopes, which averages over the rows."
    )
