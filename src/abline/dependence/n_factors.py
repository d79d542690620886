"""The number of factors, by parallel analysis on permutations (Horn, 1965; Buja and Eyuboglu, 1992)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.dependence.association import associate
from abline.dependence.coefficients import pearson, standardised
from abline.dependence.cor import require_few_enough, undefined_pairs
from abline.dependence.numeric_table import numeric_table
from abline.numerics.threads import map_threads
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points
from abline.results.document import Document, remarks
from abline.results.errors import AblineError, require_count, require_fraction, require_seed
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count


@dataclass(frozen=True, eq=False, repr=False)
class FactorCount(Result):
    """The correlation matrix's eigenvalues, largest first, beside those of independent columns.

    Attributes:
        k: How many leading eigenvalues exceed their thresholds.
        thresholds: The `level` quantile of each eigenvalue over the permutations.
    """

    k: int
    eigenvalues: np.ndarray
    thresholds: np.ndarray
    p_values: np.ndarray
    level: float
    notes: tuple[str, ...]

    def main_table(self) -> Table:
        return self._table(len(self.eigenvalues))

    def _table(self, rows: int) -> Table:
        columns = {"factor": np.arange(len(self.eigenvalues)) + 1, "eigenvalue": self.eigenvalues}
        columns |= {"threshold": self.thresholds, "p_value": self.p_values}
        return Table({name: column[:rows] for name, column in columns.items()})

    def document(self) -> Document:
        return Document(f"Number of factors: {self.k}", [self._table(self.k + 3), *remarks(self.notes)])

    def to_dict(self) -> dict[str, Any]:
        return {"k": self.k, "eigenvalues": self.main_table().to_dict(), "notes": list(self.notes)}

    def chart(self) -> Chart:
        shown = self._table(max(20, 2 * self.k))
        x, y = shown["factor"], shown["eigenvalue"]
        marks: list[Mark] = [
            Line(x, shown["threshold"], "muted", f"{100 * self.level:g}% of permutations are below", True),
            Line(x, y, 0, width=0.6),
            Points(x, y, 0, "observed"),
            Points(x[: self.k], y[: self.k], "alert", "kept" * bool(self.k), size=1.8),
        ]
        ticks = {float(place): str(place) for place in x[:: len(x) // 21 + 1]}
        return Chart(
            [Panel(marks, Axis("Factor", ticks), Axis("Eigenvalue"), count(self.k, "factor"))],
            reading="Factors are kept until one falls below what independent columns would give.",
        )


@long("Permuting")
def n_factors(
    data: Any,
    *,
    columns: Sequence[str] | None = None,
    permutations: int = 199,
    level: float = 0.95,
    seed: int | None = 0,
) -> FactorCount:
    """Count the eigenvalues of the correlation matrix that exceed those of columns shuffled separately.

    Args:
        data: A table, a dict of columns, a matrix, or a path.
        columns: The columns to use. The default is all the numeric ones.
        permutations: How many shuffled tables to compare with.
        level: The share of them that a factor must beat.
        seed: For the shuffles.
    """
    require_seed(seed)
    require_fraction("level", level)
    require_count("permutations", permutations, least=round(level / (1 - level)))
    table = numeric_table(data, columns, least=2, purpose="The number of factors")
    require_few_enough(table.names)
    if causes := undefined_pairs(table.values, table.names, associate(table.values, "pearson").r):
        raise AblineError(f"{' '.join(causes)} Choose others with columns=.")
    gaps = np.isnan(table.values)
    unit = np.where(gaps, np.nan, standardised(table.values))
    generators = np.random.default_rng(seed).spawn(permutations)
    shuffled = np.array(map_threads(lambda g: _eigenvalues(_shuffled(unit, g)), generators, unit.size))
    observed = _eigenvalues(unit)
    p_values = ((shuffled >= observed * (1 - 1e-12)).sum(axis=0) + 1) / (permutations + 1)
    notes = [*table.notes, f"The thresholds are from {permutations:,} permutations of each column."]
    notes += ["Each pair uses the rows that have both, and the gaps stay in place."] * bool(gaps.any())
    k = int(np.append(p_values <= 1 - level + 1e-12, False).argmin())
    thresholds = np.quantile(shuffled, level, axis=0, method="weibull")
    return FactorCount(k, observed, thresholds, p_values, level, tuple(notes))


def _shuffled(unit: np.ndarray, random: np.random.Generator) -> np.ndarray:
    present = ~np.isnan(unit)
    if present.all():
        return random.permuted(unit, axis=0)
    out = unit.copy(order="F")
    for column, seen in zip(out.T, present.T, strict=True):
        column[seen] = random.permutation(column[seen])
    return out


def _eigenvalues(unit: np.ndarray) -> np.ndarray:
    """Those that can be above zero. A wide table has the same ones in its rows' smaller cross-products."""
    rows, width = unit.shape
    if np.isnan(unit).any():
        products = np.nan_to_num(pearson(unit))
    else:
        products = unit.T @ unit if width <= rows else unit @ unit.T
    return np.linalg.eigvalsh(products)[::-1][: rows - 1]
