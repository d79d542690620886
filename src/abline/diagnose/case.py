"""Case: a fit under examination, with an excerpt of its whole table and a bench to try other fits on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.memory import MemorySource
from abline.data.source import ROW_NAMES
from abline.diagnose.excerpt import EXCERPT_ROWS, Excerpt, excerpt
from abline.diagnose.mends import Refit, spelt
from abline.formula.design import Batch
from abline.formula.update import has_dot
from abline.inference.covariance import Cluster
from abline.models.abilities import Response, RowStatistics
from abline.models.fit import Fit, ResponseFit
from abline.results.errors import AblineError, gathered_warnings
from abline.results.finding import Mend

MOST_UNUSED = 100  # columns
IMPUTED_ROWS = 500


@dataclass(frozen=True, eq=False)
class Case:
    """Every array has an entry for each row of `batch`: all the fit's rows, or a random excerpt of them."""

    fit: Fit
    imputed: bool = False
    _tried: dict[str, Fit | None] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Excerpt:
        fit = self.fit
        if isinstance(fit, Response | RowStatistics):
            return excerpt(cast(ResponseFit, fit), EXCERPT_ROWS).at_random()
        batch, census = fit.sample.draw(EXCERPT_ROWS), fit.sample.census
        return Excerpt(batch, np.ones(len(batch), bool), census.used, not census.repeats)

    @property
    def batch(self) -> Batch:
        return self.rows.batch

    @cached_property
    def used(self) -> dict[str, Column]:
        """The columns of the data that the model reads."""
        return self.fit.sample.source.take(self.batch.positions, self.fit.sample.design.columns)

    @cached_property
    def unused(self) -> dict[str, Column]:
        """The others, but for any that cannot be read."""
        source = self.fit.sample.source
        names = [name for name in source.names if name not in self.used and name != ROW_NAMES]
        needed = [name for name in self.cluster_names if name in names]
        return self._readable(list(dict.fromkeys([*needed, *names]))[:MOST_UNUSED])

    def _readable(self, names: Sequence[str]) -> dict[str, Column]:
        try:
            return self.fit.sample.source.take(self.batch.positions, names) if names else {}
        except AblineError:
            half = len(names) // 2
            return self._readable(names[:half]) | self._readable(names[half:]) if half else {}

    @cached_property
    def columns(self) -> dict[str, Column]:
        return self.used | self.unused

    @cached_property
    def response_columns(self) -> list[str]:
        design = self.fit.sample.design
        return design.scope.columns(design.formula.response) if design.formula.response else []

    @property
    def cluster_names(self) -> list[str]:
        by = self.fit.covariance.arguments().get("cluster")
        return [name for name in (by if isinstance(by, list | tuple) else [by]) if isinstance(name, str)]

    @cached_property
    def formula(self) -> str:
        """The fit's formula with any dot written out, so that it means the same among other columns."""
        fit = self.fit
        if not has_dot(fit.sample.specification.formula.right) and not fit.sample.design.absorbed:
            return fit.formula
        return fit.model.with_fixed_terms(spelt(cast(ResponseFit, fit))) or fit.formula

    @cached_property
    def small(self) -> Fit | None:
        """The fit itself or, if its table is long, the same model fitted to the excerpt."""
        fit, census = self.fit, self.fit.sample.census
        if census.used - census.repeats <= EXCERPT_ROWS and fit.sample.source.in_memory:
            return fit
        positions, first = np.unique(self.batch.positions, return_index=True)
        table = MemorySource.of_columns({name: column[first] for name, column in self.columns.items()})
        covariance = fit.covariance
        if isinstance(covariance, Cluster) and isinstance(covariance.by, Labels | Numbers):
            covariance = Cluster(covariance.by[positions])
        try:
            return fit.model.fit_to(table).under(covariance)
        except AblineError:
            return None

    def tried(self, mend: Mend) -> Fit | None:
        """What the mend makes of `small`, unless it fails, loses rows or leaves a coefficient undefined."""
        if (key := mend.python()) not in self._tried:
            self._tried[key] = None if self.small is None else _sound(mend, self.small)
        return self._tried[key]

    def first_sound(self, *mends: Mend | None) -> Mend | None:
        return next((mend for mend in mends if mend and self.tried(mend)), None)

    def can_impute(self, mend: Refit) -> bool:
        """Imputing is slow, so it is tried twice over on a few rows."""
        source, total = self.fit.sample.source, self.fit.sample.census.total
        rows = np.unique(np.linspace(0, total - 1, IMPUTED_ROWS).astype(int))
        try:
            with gathered_warnings():
                few = self.fit.model.fit_to(MemorySource.of_columns(source.take(rows, source.names)))
                replace(mend, imputations=2).apply(few)
        except AblineError:
            return False
        return True


def _sound(mend: Mend, fit: Fit) -> Fit | None:
    try:
        with gathered_warnings():
            other = mend.apply(fit)
    except AblineError:
        return None
    whole = other.sample.census.missing <= fit.sample.census.missing
    return other if other.estimation.converged and whole and _undefined(other) <= _undefined(fit) else None


def _undefined(fit: Fit) -> int:
    return int(np.isnan(fit.estimates.values).sum())
