"""Fitting and choosing a copula for two variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.native import is_table
from abline.data.open import open_source
from abline.dependence.association import associate
from abline.dependence.copulas import Copula
from abline.dependence.copulas.base import FLIPS
from abline.dependence.copulas.charts import copula_chart
from abline.dependence.copulas.estimation import MOST_DF, ONE_SIDED, Candidate, estimate, standard_errors
from abline.dependence.copulas.margin import Margin
from abline.dependence.numeric_table import numeric_table
from abline.dependence.paired import Paired, vector
from abline.dependence.ranks import Ranks
from abline.numerics import tails
from abline.numerics.threads import map_threads
from abline.results.chart import Chart
from abline.results.document import Block, Document, Text, remarks
from abline.results.errors import AblineError, require_choice, warn
from abline.results.named import Named
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, number, p_value

AUTO = ("independence", "gaussian", "student", "clayton", "gumbel", "frank", "joe")
FAMILIES = (*AUTO, "gaussian_mixture")
FEW_PAIRS, FEWEST_FOR_MIXTURE = 20, 50
HEAVY_TIES = 0.1  # the chance that two rows have the same value
MISPLACED = 0.08  # the share of rows, beyond chance, that a poor fit puts in the wrong cells


@long("Ranking")
def uniformize(x: Any) -> np.ndarray:
    """rank/(n + 1), for a vector or each column of a table. Ties share their mean rank, and NaN stays."""
    if is_table(x):
        source = open_source(x)
        x = numeric_table(source, source.names).values
    if isinstance(x, np.ndarray) and x.ndim == 2:
        return np.column_stack([uniformize(column) for column in x.T])
    values = vector(x, "x")
    if not len(values):
        return np.empty(0)
    return Ranks.of(values[:, None]).midranks()[0] / (np.isfinite(values).sum() + 1)


@long("Fitting")
def copula(x: Any, y: Any, family: str | Sequence[str] = "auto", *, rotation: int | None = None) -> CopulaFit:
    """Fit a copula to the ranks of two variables, by maximum pseudo-likelihood.

    Args:
        x: A vector. Pairs with a missing value are left out.
        y: Another, as long.
        family: `independence`, `gaussian`, `student`, `clayton`, `gumbel`, `frank`, `joe` or
            `gaussian_mixture`; a list to choose from by BIC; or `auto` for all but the mixture.
        rotation: 0, 90, 180 or 270, for Clayton, Gumbel and Joe. By default a single family is rotated only
            for negative dependence, and a choice of families includes the rotations.
    """
    families = _families(family, rotation)
    pairs = Paired.of(x, y, "A copula")
    if "gaussian_mixture" in families and len(pairs.values) < FEWEST_FOR_MIXTURE:
        raise AblineError(
            f"A Gaussian mixture has 7 parameters, and needs at least {FEWEST_FOR_MIXTURE} pairs."
        )
    ranks, rows = uniformize(pairs.values), len(pairs.values)
    u, v = Margin.of(ranks[:, 0]), Margin.of(ranks[:, 1])
    if np.ptp(u.p - v.p) < 0.1 / rows or np.ptp(u.p + v.p) < 0.1 / rows:
        raise AblineError(
            f"{pairs.names[1]} is a perfectly monotone function of {pairs.names[0]}, so their copula has no "
            "density to fit."
        )
    angles = (90, 270) if u.scores @ v.scores < 0 else (0, 180) if len(families) > 1 else (0,)
    tried = [
        (name, angle)
        for name in families
        for angle in ((angles if rotation is None else (rotation,)) if name in ONE_SIDED else (0,))
    ]
    found = sorted(map_threads(lambda own: estimate(*own, u, v), tried, rows), key=lambda c: c.bic(rows))
    warnings = [*_about_data(ranks, pairs.names), *_about_bounds(found[0]), *_misfit(found[0], ranks)]
    warn(*warnings)
    return CopulaFit(tuple(found), ranks, pairs.names, pairs.notes, tuple(warnings))


def _families(family: str | Sequence[str], rotation: int | None) -> Sequence[str]:
    families = list(family) if isinstance(family, list | tuple) and family else [family]
    for name in families:
        require_choice("family", name, ("auto", *FAMILIES))
    chosen = [name for name in FAMILIES if name in families or (name in AUTO and "auto" in families)]
    require_choice("rotation", rotation, (None, *FLIPS))
    if rotation and not set(chosen) & set(ONE_SIDED):
        raise AblineError("rotation is for clayton, gumbel and joe. The others fit either sign as they are.")
    return chosen


def _about_data(ranks: np.ndarray, names: Sequence[str]) -> list[str]:
    rows = len(ranks)
    warnings = [f"With only {rows} pairs, both the family and its parameters are doubtful."] * (
        rows < FEW_PAIRS
    )
    for name, column in zip(names, ranks.T, strict=True):
        sizes = np.unique(column, return_counts=True)[1]
        if sizes @ (sizes - 1) > HEAVY_TIES * rows * (rows - 1):
            warnings.append(
                f"{name} has heavy ties ({count(len(sizes), 'distinct value')}, the commonest in "
                f"{sizes.max() / rows:.0%} of rows). The fit assumes continuous variables, so it is biased."
            )
    return warnings


def _about_bounds(found: Candidate) -> list[str]:
    if not found.bounded:
        return []
    meaning = "the estimate is the limit and not a maximum"
    if abs(found.copula.tau) < 1e-9:
        meaning = "it finds no dependence of its own kind"
    elif found.copula.family == "student" and found.copula.params["df"] > MOST_DF - 1:
        meaning = "the tails are no heavier than the Gaussian copula's"
    return [f"The {found.copula.title} fits best at a limit of the range searched: {meaning}."]


def _misfit(found: Candidate, ranks: np.ndarray) -> list[str]:
    """Counts on a grid against the fit's. The best of several families may still be wrong."""
    rows = len(ranks)
    cells = int(np.clip(np.sqrt(rows / 12), 2, 6))
    # Cut between distinct values, so that ties do not upset the margins.
    tops = [np.unique(np.quantile(c, np.arange(1, cells + 1) / cells, method="lower")) for c in ranks.T]
    counts = np.zeros([len(top) for top in tops])
    np.add.at(counts, tuple(np.searchsorted(top, c) for top, c in zip(tops, ranks.T, strict=True)), 1)
    u, v = (np.append(0, np.cumsum(counts.sum(axis=axis))) / rows for axis in (1, 0))
    expected = rows * np.maximum(np.diff(np.diff(found.copula.cdf(u[:, None], v), axis=0), axis=1), 0)
    statistic = (np.square(counts - expected) / np.maximum(expected, 2)).sum()
    p = tails.chi_squared_tail(statistic, max((len(u) - 2) * (len(v) - 2), 1))
    misplaced = np.abs(counts - expected).sum() / (2 * rows)
    if p > 0.001 or misplaced < MISPLACED:
        return []
    mend = " Look at the plot" + ", and try family='gaussian_mixture'" * (found.free < 7)
    return [
        f"The {found.copula.title} does not fit: on a {len(u) - 1} × {len(v) - 1} grid it misplaces "
        f"{misplaced:.0%} of the pairs ({p_value(p)}).{mend}."
    ]


@dataclass(frozen=True, eq=False, repr=False)
class CopulaFit(Result):
    """The copula with the least BIC. Its plots are `density`, `points` and `hexagons`.

    Attributes:
        ranks: The uniformised pairs.
    """

    found: tuple[Candidate, ...]
    ranks: np.ndarray
    names: tuple[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def copula(self) -> Copula:
        """The fitted copula, with its rotation."""
        return self.found[0].copula

    @property
    def family(self) -> str:
        return self.copula.family

    @property
    def rotation(self) -> int:
        return self.found[0].rotation

    @property
    def params(self) -> Named:
        return self.copula.params

    @property
    def loglik(self) -> float:
        return self.found[0].loglik

    @property
    def bic(self) -> float:
        return self.found[0].bic(len(self.ranks))

    @cached_property
    def se(self) -> Named:
        """Standard errors, given the family; NaN for a mixture, or at a limit of the range."""
        return Named(self.params.keys(), standard_errors(self.found[0], *map(Margin.of, self.ranks.T)))

    @property
    def candidates(self) -> Table:
        """Every copula that was tried, best first: `family rotation tau loglik bic`."""
        columns = {
            "family": [found.copula.family for found in self.found],
            "rotation": [found.rotation for found in self.found],
            "tau": [found.copula.tau for found in self.found],
            "loglik": [found.loglik for found in self.found],
            "bic": [found.bic(len(self.ranks)) for found in self.found],
        }
        return Table(columns, title="Candidates", decimals=3)

    def tidy(self) -> Table:
        """A row a parameter: `term estimate std_error`."""
        columns = {"term": list(self.params.keys()), "estimate": self.params.values()}
        return Table(columns | {"std_error": self.se.values()}, blank="")

    def main_table(self) -> Table:
        return self.tidy()

    def document(self) -> Document:
        observed = associate(self.ranks, "kendall").r[0, 1]
        fit = f"Log-likelihood: {number(self.loglik)}, BIC: {number(self.bic)}"
        blocks: list[Block] = [self.tidy()] * bool(len(self.params))
        blocks.append(Text(f"{self.copula.describe()}\nKendall's tau of the data: {number(observed)}\n{fit}"))
        blocks += [self.candidates] * (len(self.found) > 1)
        title = f"{self.copula.title} for {self.names[0]} and {self.names[1]}, from {len(self.ranks):,} pairs"
        return Document(title, [*blocks, *remarks(self.notes, self.warnings)])

    def to_dict(self) -> dict[str, Any]:
        content = {name: getattr(self, name) for name in ("family", "rotation", "loglik", "bic")}
        content |= {"params": self.tidy().to_dict(), "candidates": self.candidates.to_dict()}
        return content | {"notes": [*self.notes, *self.warnings]}

    def chart(self, kind: str = "density", *, scale: str = "uniform", seed: int | None = 0) -> Chart:
        return copula_chart(self.copula, kind, scale, seed, self.ranks, self.names)
