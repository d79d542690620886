"""Imputation: filled tables, and the fits, scores and plots that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from abline.data import native
from abline.incomplete import tables
from abline.incomplete.filling import METHODS, MULTIPLE, Filling, Method, Settings, fill
from abline.incomplete.imputation_charts import CHARTS
from abline.incomplete.variables import Variables
from abline.results.chart import Chart
from abline.results.document import Document, Page, Section, Text, remarks
from abline.results.errors import AblineError, require_choice, require_count, require_seed, warn
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count

if TYPE_CHECKING:
    from abline.models.fit import Fit

ASSUMPTION = (
    "This assumes that values are missing at random given these columns, which no data can show. "
    "sensitivity() says what follows if they are not."
)


@long("Imputing")
def impute(
    data: Any,
    method: Method = "pmm",
    m: int = 20,
    *,
    iterations: int | None = None,
    donors: int = 5,
    columns: Sequence[str] | None = None,
    seed: int | None = 0,
) -> Imputation:
    """Fill the missing values. Observed values, types and the order of rows never change.

    Args:
        data: Any table. It should have every variable of the later analysis, the response included.
        method: `pmm` is chained equations, with predictive mean matching for numbers and logistic models for
            labels. `flexible` adds splines of the predictors and transforms each target. `tree` draws from
            the leaves of trees, which find interactions and thresholds. `em`, `mean`, `median` and
            `interpolate` fill once, which is not enough for inference.
        m: How many filled tables. Take at least the percentage of incomplete rows.
        iterations: Rounds of the chained equations. The default is 10, doubled while the chains still drift.
        donors: A gap takes the value of one of so many rows with the nearest predictions; for `tree`, the
            fewest rows in a leaf.
        columns: The columns to fill and to predict from. The default is all; others pass through unchanged.
        seed: Fixes the draws. None gives new ones each time.
    """
    require_seed(seed)
    require_choice("method", method, tuple(METHODS))
    require_count("m", m)
    require_count("donors", donors)
    if iterations is not None:
        require_count("iterations", iterations)
    table = native.snapshot(data, "Imputation")
    variables = Variables.read(table, "Imputation", columns)
    kinds = {
        v.name: native.number_kind(native.column_of(table, v.name)) for v in variables.incomplete if v.numeric
    }
    settings = Settings(method, m if method in MULTIPLE else 1, iterations, donors, seed, kinds)
    filling = fill(variables, settings)
    warn(*filling.warnings)
    return Imputation(table, variables, settings, filling)


@dataclass(frozen=True, eq=False, repr=False)
class Imputation(Result):
    """A table with its gaps filled `m` times."""

    original: Any
    variables: Variables
    settings: Settings
    filling: Filling

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def m(self) -> int:
        """The number of filled tables."""
        return self.settings.m

    @property
    def notes(self) -> list[str]:
        return [*self.variables.notes, *self.filling.notes]

    @property
    def warnings(self) -> list[str]:
        return list(self.filling.warnings)

    @cached_property
    def datasets(self) -> list[Any]:
        """The filled tables, in the library and types of the data; polars for a path."""
        return [self.dataset(k) for k in range(self.m)]

    def dataset(self, k: int) -> Any:
        """A new copy of one filled table, counted from 0."""
        if not (isinstance(k, Integral) and -self.m <= k < self.m):
            raise AblineError(f"k must be a whole number from 0 to {self.m - 1}, not {k!r}.")
        return tables.completed(self.original, {v.name: each[k] for v, each in self.filling.fills.items()})

    @long("Fitting each imputation")
    def fit(self, model: Callable[..., Fit], formula: Any, **options: Any) -> Fit:
        """Fit `model(formula, table, **options)` to each filled table, and pool by Rubin's rules.

        If the formula has curves or interactions, the gaps are first drawn again so as to agree with them.
        """
        from abline.incomplete.fitting import fit_imputed

        return fit_imputed(self, model, formula, options)[0].announced()

    @long("Fitting each imputation")
    def sensitivity(
        self,
        model: Callable[..., Fit],
        formula: Any,
        *,
        shifts: Sequence[float] = (-0.5, 0.5),
        **options: Any,
    ) -> Table:
        """Each coefficient from complete cases, after imputation, and if values are not missing at random.

        Args:
            model: A model's function, such as `ab.lm`, which also takes `formula` and `options`.
            shifts: How far the missing values of each numeric variable in turn may lie from the imputed ones,
                in its standard deviations. For a two-level factor, the shift of its log odds.
        """
        from abline.incomplete.sensitivity import sensitivity

        return sensitivity(self, model, formula, shifts, options)

    @long("Imputing")
    def validate(
        self,
        methods: Sequence[Method] | None = None,
        *,
        share: float = 0.1,
        repeats: int = 3,
        seed: int | None = 0,
    ) -> Table:
        """Hide known values, fill them by each method and score the result, the best first.

        Args:
            methods: The default is every one.
            share: How much of each incomplete column to hide.
            repeats: How many times.
            seed: Fixes which values are hidden.
        """
        from abline.incomplete.validate import validate

        return validate(self.variables, self.settings, methods, share, repeats, seed)

    def main_table(self) -> Table:
        filled, chains = list(self.filling.fills), self.filling.chains
        columns: dict[str, Any] = {
            "variable": [variable.name for variable in filled],
            "missing": [len(variable.absent) for variable in filled],
            "model": [self.filling.models[variable] for variable in filled],
        }
        if chains:
            columns["explained"] = [chains.traces[variable][:, -1, 2].mean() for variable in filled]
        columns["observed_mean"] = [np.nanmean(v.values) if v.numeric else np.nan for v in filled]
        columns["imputed_mean"] = [self.filling.values(v).mean() if v.numeric else np.nan for v in filled]
        return Table(columns, blank="")

    def document(self) -> Document:
        chains = self.filling.chains
        rounds = f", after {count(chains.iterations, 'iteration')}" if chains else ""
        title = (
            f"{count(self.m, 'imputation')} of {count(self.variables.size, 'row')} by {METHODS[self.method]}"
        )
        found = self.main_table() if self.filling.fills else Text("No value was filled.")
        notes = [*self.notes, *[ASSUMPTION] * bool(chains)]
        return Document(title + rounds, [found, *remarks(notes, self.warnings)])

    def chart(self, kind: Literal["distributions", "trace", "transformations"] = "distributions") -> Chart:
        require_choice("kind", kind, tuple(CHARTS))
        return CHARTS[kind](self.filling)

    def page(self) -> Page:
        document, chains = self.document(), self.filling.chains
        shown = [bool(self.filling.fills), bool(chains), bool(chains and chains.transformations)]
        charts = [draw(self.filling) for draw, wanted in zip(CHARTS.values(), shown, strict=True) if wanted]
        return Page(document.title, [Section("", [*document.blocks, *charts])])
