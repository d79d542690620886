"""The means and covariances of a table's numeric columns, when values may be missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from abline.dependence.gaussian_ml import gaussian_ml, never_together
from abline.dependence.numeric_table import numeric_table
from abline.results.chart import Axis, Chart, Grid, Labels, Mark, Panel
from abline.results.document import Document, remarks
from abline.results.errors import AblineError, require_choice, warn
from abline.results.named import Named
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing, number

METHODS = {
    "pairwise": "each pair from the rows that have both",
    "complete": "from the complete rows",
    "ml": "Gaussian maximum likelihood, with divisor n",
}
MOST_LABELLED = 10


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Result):
    """Means and covariances.

    Attributes:
        n: For each pair, the rows that were used and have both.
        loglik: The Gaussian log-likelihood, for `missing="ml"`.
    """

    names: tuple[str, ...]
    mean: Named
    cov: np.ndarray
    n: np.ndarray
    missing: str
    loglik: float | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def main_table(self) -> Table:
        # The keys are kept apart from the variables' names, which may be `mean` too.
        first, second = (key + "_" * (key in self.names) for key in ("variable", "mean"))
        columns = {first: self.names, second: self.mean.values()} | dict(
            zip(self.names, self.cov, strict=True)
        )
        return Table(columns, headers={first: "", second: "(mean)"})

    def document(self) -> Document:
        blocks = [self.main_table(), *remarks(self.notes, self.warnings)]
        return Document(f"Covariances: {METHODS[self.missing]}", blocks)

    def chart(self) -> Chart:
        scale = np.sqrt(np.where(self.cov.diagonal() > 0, self.cov.diagonal(), np.nan))
        r, size = self.cov / np.outer(scale, scale), len(self.names)
        marks: list[Mark] = [Grid(r, "diverging", (-1, 1), legend="Correlation")]
        if size <= MOST_LABELLED:
            for dark in (False, True):
                i, j = np.nonzero((np.abs(r) > 0.6) == dark)
                marks.append(Labels(j, i, [number(v, 3) for v in self.cov[i, j]], "paper" if dark else "ink"))
        panel = Panel(marks, Axis(ticks=self.names), Axis(ticks=self.names, limits=(size - 0.5, -0.5)))
        return Chart(
            [panel], "Covariances", "Each covariance is shaded by its correlation, which has no units."
        )


@long("Estimating the covariances")
def cov(
    data: Any,
    *,
    missing: Literal["pairwise", "complete", "ml"] = "pairwise",
    columns: Sequence[str] | None = None,
) -> Covariance:
    """The means and the covariance matrix of the numeric columns.

    Args:
        data: Any table.
        missing: `pairwise` and `complete` are as in R, with divisor n − 1. `ml` is the Gaussian
            maximum-likelihood estimate, with divisor n: it uses every value, is consistent when values are
            missing at random, and is always positive semi-definite.
        columns: The columns to use. The default is every numeric one.
    """
    require_choice("missing", missing, tuple(METHODS))
    table = numeric_table(data, columns, purpose="A covariance")
    values, names, notes, loglik = table.values, table.names, list(table.notes), None
    if missing == "complete":
        values = _complete_rows(values, names, notes)
    present = (~np.isnan(values)).astype(float)
    pairs = present.T @ present
    if pairs.min() < len(values):
        notes.append(f"Of {count(len(values), 'row')}, a pair has {pairs.min():,.0f} to {pairs.max():,.0f}.")
    if missing == "ml":
        found = gaussian_ml(values, names)
        mean, matrix, loglik, warnings = found.mean, found.cov, found.loglik, list(found.warnings)
    else:
        mean, matrix = _pairwise(values, present, pairs)
        warnings = _doubts(matrix, present > 0, names)
    warn(*warnings)
    return Covariance(
        names, Named(names, mean), matrix, pairs.astype(int), missing, loglik, tuple(notes), tuple(warnings)
    )


def _complete_rows(values: np.ndarray, names: Sequence[str], notes: list[str]) -> np.ndarray:
    gaps = np.isnan(values)
    complete = ~gaps.any(axis=1)
    causes = listing(
        f"{name} in {rows:,}" for name, rows in zip(names, gaps.sum(axis=0), strict=True) if rows
    )
    if complete.sum() < 2:
        why = f": values are missing ({causes}). Use missing='ml', or fewer columns" if causes else ""
        raise AblineError(f"A covariance needs 2 complete rows, but there are {complete.sum()}{why}.")
    if causes:
        notes.append(
            f"{(~complete).sum():,} of {len(values):,} rows left out with missing values ({causes})."
        )
    return values[complete]


def _pairwise(values: np.ndarray, present: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(invalid="ignore", divide="ignore"):
        centre = np.nansum(values, axis=0) / pairs.diagonal()
        centred = np.nan_to_num(values - centre, copy=False)
        sums = centred.T @ present
        return centre, np.where(
            pairs > 1, (centred.T @ centred - sums * sums.T / pairs) / (pairs - 1), np.nan
        )


def _doubts(matrix: np.ndarray, present: np.ndarray, names: Sequence[str]) -> list[str]:
    doubts = []
    if bare := [name for name, v in zip(names, matrix.diagonal(), strict=True) if np.isnan(v)]:
        doubts.append(f"There are fewer than two values of {listing(bare)}, so those covariances are NaN.")
    if apart := never_together(present, names):
        doubts.append(f"No row has {listing(apart, last='or')}, so that covariance is NaN.")
    if np.isnan(matrix).any():
        lone = [f"{names[a]} with {names[b]}" for a, b in np.argwhere(np.triu(np.isnan(matrix)))]
        return doubts or [f"Only one row has {listing(lone, last='or')}, so that covariance is NaN."]
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    if not present.all() and np.linalg.eigvalsh(matrix / np.outer(scale, scale))[0] < -1e-10:
        doubts.append(
            "The matrix is not positive semi-definite, because its entries come from different rows: some "
            "combination of the columns has a negative variance. Use missing='ml'."
        )
    return doubts
