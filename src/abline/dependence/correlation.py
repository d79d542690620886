"""Correlation: a matrix with names, and what can be made of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from abline.dependence import geometry, spectral
from abline.dependence.adjustment import ADJUSTMENTS, adjusted
from abline.dependence.association import Association, fisher_interval
from abline.dependence.clustering import Clustering, Linkage
from abline.dependence.heatmap import heatmap
from abline.results.chart import Chart, with_options
from abline.results.document import Block, Document, remarks
from abline.results.errors import (
    AblineError,
    require_choice,
    require_count,
    require_fraction,
    suggestion,
    warn,
)
from abline.results.result import Result
from abline.results.table import Table, UnknownName
from abline.results.wording import count, listing, number

WIDEST_PRINTED, PAIRS_PRINTED = 12, 15


@dataclass(frozen=True, eq=False, repr=False)
class Correlation(Result):
    """A correlation matrix. `np.asarray` gives `r`, and `matrix["a", "b"]` one entry.

    Attributes:
        names: The variables, in the order of the rows and columns.
        r: The coefficients; NaN where there is none.
        n: The rows behind each.
        loadings: For the result of `factor`: a row a variable, with its unique variance.
    """

    title: str
    names: tuple[str, ...]
    r: np.ndarray
    n: np.ndarray
    tests: Association | None
    adjust: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    loadings: Table | None = None

    def __post_init__(self) -> None:
        self.r.flags.writeable = False  # the tests are computed from it later

    @cached_property
    def p(self) -> np.ndarray:
        """Two-sided p-values, as `cor_test` gives them; NaN on the diagonal."""
        p = np.full(self.r.shape, np.nan) if self.tests is None else self.tests.p_values()
        np.fill_diagonal(p, np.nan)
        return p

    @cached_property
    def p_adjusted(self) -> np.ndarray:
        """The same, adjusted for the number of pairs."""
        (a, b), out = np.triu_indices(len(self.names), 1), np.full(self.r.shape, np.nan)
        out[a, b] = out[b, a] = adjusted(self.p[a, b], self.adjust)
        return out

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.r, dtype=dtype)

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        return self.r[tuple(self._place(part) if isinstance(part, str) else part for part in parts)]

    def tidy(self, level: float = 0.95) -> Table:
        """A row a pair: `a b estimate n conf_low conf_high p_value p_adjusted`."""
        require_fraction("level", level)
        return Table(self._pairs(*np.triu_indices(len(self.names), 1), level), notes=self.warnings)

    def to_pandas(self) -> Any:
        """The coefficients as a square frame."""
        return Table(dict(zip(self.names, self.r.T, strict=True))).to_pandas().set_axis(list(self.names))

    def partial(self) -> Correlation:
        """The correlation of each pair with all the other variables held fixed."""
        if spectral.negative_eigenvalue(self._whole("Partial correlations")) is not None:
            raise AblineError(
                "The matrix is not positive semi-definite, so it has no partial correlations. Use "
                "missing='complete' or 'ml'."
            )
        r, determined, rank = spectral.partial_correlations(self.r)
        notes, warnings, tests = list(self.notes), [], None
        if determined.any():
            few = " There are no more rows than variables." * bool(self.n.max() <= len(r))
            warnings.append(
                f"The partial correlations of {listing(np.array(self.names)[determined])} are undefined: the "
                f"other variables determine each exactly.{few} Leave some out, or use .factor(k).partial()."
            )
        if self.tests is not None and self.tests.method != "kendall":
            rows = self.tests.n[np.triu_indices(len(r), 1)]
            tests = Association.of_t(self.tests.method, r, np.full(r.shape, rows.min() - (rank - 2)))
            notes += ["The tests count the rows of the pair that has fewest."] * bool(np.ptp(rows) > 0)
        elif self.tests is not None:
            notes.append("Kendall's partial tau has no test.")
        warn(*warnings)
        title, n = f"{self.title}, each pair given the other variables", np.full(r.shape, self.n.min())
        return Correlation(title, self.names, r, n, tests, self.adjust, tuple(notes), tuple(warnings))

    def nearest(self) -> Correlation:
        """The nearest positive definite correlation matrix, as R's `Matrix::nearPD(corr = TRUE)`."""
        r = spectral.nearest_correlation(self._whole("The nearest correlation matrix"))
        note = f"No entry moved by more than {number(np.abs(r - self.r).max(), 2)}."
        return self._estimate(f"{self.title}, made positive definite", r, note)

    def factor(self, k: int) -> Correlation:
        """The `k` leading eigenvectors plus unique variances: positive definite, however few the rows.

        `ab.n_factors` suggests `k`.
        """
        require_count("k", k, least=0)
        if k >= len(self.names):
            raise AblineError(f"k must be less than the {len(self.names)} variables, not {k}.")
        loadings, shrunk = spectral.factor_loadings(self._whole("A factor estimate"), k)
        unique = 1 - np.square(loadings).sum(axis=1)
        r = loadings @ loadings.T
        np.fill_diagonal(r, 1.0)
        warnings = [
            f"The factors leave no unique variance to {listing(np.array(self.names)[shrunk])}, so the "
            "estimate is nearly singular. Use fewer factors."
        ] * bool(shrunk.any())
        warn(*warnings)
        columns = {f"factor_{place + 1}": column for place, column in enumerate(loadings.T)}
        table = Table({"variable": self.names, **columns, "unique": unique}, title="Loadings")
        note = f"The factors carry {1 - unique.mean():.1%} of the variance."
        found = self._estimate(f"{self.title}, from {count(k, 'factor')}", r, note)
        return replace(found, loadings=table, warnings=tuple(warnings))

    def distance(self, absolute: bool = False) -> np.ndarray:
        """√(1 − r), or with `absolute` √(1 − |r|), which puts opposites together."""
        return geometry.distances(self.r, absolute)

    def mds(self, dimensions: int = 2, *, absolute: bool = False) -> Table:
        """Coordinates that keep the distances best, as R's `cmdscale`: `variable dim_1 ...`."""
        return geometry.scaling(self.names, geometry.distances(self._whole("A map"), absolute), dimensions)

    def tree(self, absolute: bool = False) -> Table:
        """The minimum spanning tree of the distances, shortest edge first: `a b distance r`."""
        return geometry.spanning_tree(self.names, self._whole("A spanning tree"), absolute)

    def cluster(
        self, k: int | None = None, *, linkage: Linkage = "average", absolute: bool = False
    ) -> Clustering:
        """Cluster the variables by their distances.

        Args:
            k: The number of groups. The default cuts the dendrogram at its widest gap.
            linkage: `average`, `single`, `complete`, `median` or `ward`.
            absolute: Ignore the signs of the correlations.
        """
        return Clustering.of(self.names, geometry.distances(self._whole("Clustering"), absolute), linkage, k)

    def chart(self, kind: str = "heatmap", **options: Any) -> Chart:
        require_choice("kind", kind, ("heatmap", "mds", "tree", "cluster"))
        if kind == "heatmap":
            return with_options(partial(heatmap, self.title, self.names, self.r), **options)
        return with_options(getattr(self, kind), **options).chart()

    def document(self) -> Document:
        blocks: list[Block] = [self._square()] if len(self.names) <= WIDEST_PRINTED else []
        blocks += [self.loadings] if self.loadings is not None else []
        if self.tests is not None or not blocks:
            blocks.append(self._strongest())
        return Document(self.title, [*blocks, *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        return self.tidy()

    def to_dict(self) -> dict[str, Any]:
        matrices = {name: getattr(self, name).tolist() for name in ("r", "n", "p", "p_adjusted")}
        content = {"title": self.title, "names": list(self.names), **matrices}
        return content | {"pairs": self.tidy().to_dict(), "notes": [*self.notes, *self.warnings]}

    def _place(self, name: str) -> int:
        if name not in self.names:
            raise UnknownName(f"There is no variable {name!r}. {suggestion(name, self.names, 'variables')}")
        return self.names.index(name)

    def _whole(self, purpose: str) -> np.ndarray:
        gaps = np.isnan(self.r)
        if gaps.any():
            faulty = gaps.diagonal() if gaps.diagonal().any() else gaps.any(axis=0)
            raise AblineError(
                f"{purpose} cannot be found while {listing(np.array(self.names)[faulty])} lack"
                f"{'s' * bool(faulty.sum() == 1)} some correlations. {' '.join(self.warnings)} Choose others "
                "with columns=."
            )
        return self.r

    def _estimate(self, title: str, r: np.ndarray, note: str) -> Correlation:
        notes = (*self.notes, f"{note} The tests of the observed correlations do not carry over.")
        return Correlation(title, self.names, r, self.n, None, self.adjust, notes)

    def _pairs(self, a: np.ndarray, b: np.ndarray, level: float) -> dict[str, np.ndarray]:
        names, r = np.array(self.names, dtype=object), self.r[a, b]
        columns = {"a": names[a], "b": names[b], "estimate": r, "n": self.n[a, b]}
        if self.tests is None:
            return columns
        low, high = fisher_interval(r, self.tests.n[a, b], self.tests.method, level)
        p_values = {"p_value": self.p[a, b], "p_adjusted": self.p_adjusted[a, b]}
        return columns | {"conf_low": low, "conf_high": high} | p_values

    def _square(self) -> Table:
        cells = {f"r{place}": column for place, column in enumerate(self.r.T)}
        headers = dict(zip(cells, self.names, strict=True)) | {"variable": ""}
        return Table({"variable": self.names, **cells}, headers=headers, decimals=3)

    def _strongest(self) -> Table:
        a, b = np.triu_indices(len(self.names), 1)
        shown = np.argsort(-np.abs(self.r[a, b]), kind="stable")[:PAIRS_PRINTED]
        title, notes = "Pairs, strongest first", []
        if self.tests is not None:
            tests = count(int(np.isfinite(self.p[a, b]).sum()), "test")
            notes.append(f"95% intervals. P-values are adjusted for {tests} by {ADJUSTMENTS[self.adjust]}.")
        if len(shown) < len(a):
            title = f"The {len(shown)} strongest of {len(a):,} pairs"
            notes.append("tidy(), or the CSV format, has every pair.")
        return Table(self._pairs(a[shown], b[shown], 0.95), title=title, notes=notes)
