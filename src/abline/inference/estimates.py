"""Estimates: coefficients and their covariance, from which summaries, tests and intervals follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.numerics import tails
from abline.numerics.double_double import Extended
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis, Solution
from abline.results.errors import require_fraction
from abline.results.table import Table

VISIBLE = 1e-7  # a smaller share of a direction is rounding error


@dataclass(frozen=True, eq=False)
class Estimates:
    """The covariance is held as a square root, `basis.root @ mixing`, which loses half as many digits.

    Attributes:
        values: NaN where aliased.
        centred: The coefficients of x − `basis.origin`, zero where aliased.
        mixing: A number (σ, classically) or a matrix with a row for each of the basis's coordinates.
        df: Degrees of freedom of the t tests, for all or for each; infinite for z tests.
        covariance: Which covariance this is, for display; empty for the model's own.
        blind: Orthonormal columns, in the basis's coordinates, along which the variance is unknown.
        unknown: Further coefficients whose own variance is unknown.
    """

    names: tuple[str, ...]
    values: np.ndarray
    centred: Extended
    basis: Basis
    mixing: float | np.ndarray
    df: float | np.ndarray
    covariance: str = ""
    blind: np.ndarray | None = None
    unknown: np.ndarray | None = None

    @classmethod
    def of_solution(
        cls, names: Sequence[str], solution: Solution, mixing: float | np.ndarray, df: float | np.ndarray
    ) -> Estimates:
        values = solution.coefficients[:, 0]
        if solution.basis.aliases:
            values = np.where(solution.basis.kept, values, np.nan)
        return cls(tuple(names), values, solution.centred[:, 0], solution.basis, mixing, df)

    @classmethod
    def of_covariance(
        cls, names: Sequence[str], values: np.ndarray, covariance: np.ndarray, df: float | np.ndarray = np.inf
    ) -> Estimates:
        """From an ordinary covariance matrix. A NaN variance gives a NaN standard error."""
        known = np.isfinite(covariance.diagonal())
        scales = np.where(known & (covariance.diagonal() > 0), np.sqrt(np.abs(covariance.diagonal())), 1.0)
        mixing = square_root(np.where(np.outer(known, known), covariance, 0.0) / np.outer(scales, scales))
        blind = None if known.all() else np.eye(len(known))[:, ~known]
        basis = Basis.of_root(np.diag(scales))
        return cls(
            tuple(names), values, np.where(np.isnan(values), 0.0, values), basis, mixing, df, "", blind
        )

    @cached_property
    def spread(self) -> np.ndarray:
        """A square root of the covariance, with NaN rows where that is undefined."""
        spread = self.mixed(self.basis.root)
        if self.basis.aliases:
            spread[~self.basis.kept] = np.nan
        if self.unknown is not None:
            spread[self.unknown] = np.nan
        return spread

    @cached_property
    def se(self) -> np.ndarray:
        se = np.hypot.reduce(self.spread, axis=1, initial=0.0)
        return np.where(np.isnan(self.values), np.nan, se)

    @property
    def uses_z(self) -> bool:
        return bool(np.isinf(self.df).all())

    @property
    def covariance_notes(self) -> list[str]:
        """A sentence that names the covariance, unless it is the model's own."""
        return [f"With {self.covariance}."] if self.covariance else []

    def mixed(self, coordinates: np.ndarray) -> np.ndarray:
        """For rows in the basis's coordinates, rows whose inner products are their covariances."""
        out = np.dot(coordinates, self.mixing)
        if self.blind is not None:
            unknown = np.linalg.norm(coordinates @ self.blind, axis=1)
            out[unknown > VISIBLE * np.linalg.norm(coordinates, axis=1)] = np.nan
        return out

    def times(self, matrix: Matrix) -> np.ndarray:
        """x'β for each row."""
        return matrix.times(self.centred, self.basis.origin)

    def variances(self, matrix: Matrix) -> np.ndarray:
        """The variance of x'β for each row."""
        out = np.empty(matrix.rows)
        for rows in matrix.blocks(self.basis.rank):
            out[rows] = np.square(self.mixed(self.basis.whiten(matrix[rows]))).sum(axis=1)
        return out

    def tidy(self, level: float = 0.95) -> dict[str, np.ndarray]:
        require_fraction("level", level)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic, reach = self.values / self.se, tails.critical(level, self.df) * self.se
        df = {"df": self.df} if isinstance(self.df, np.ndarray) else {}
        return {
            "term": np.array(self.names, dtype=object),
            "estimate": self.values.copy(),
            "std_error": self.se.copy(),
            **df,
            "statistic": statistic,
            "p_value": tails.two_sided(statistic, self.df),
            "conf_low": self.values - reach,
            "conf_high": self.values + reach,
        }

    def summary_table(self, title: str = "Coefficients", rows: Sequence[int] | None = None) -> Table:
        """The coefficients as R's `summary` lays them out."""
        letter, shown = "z" if self.uses_z else "t", slice(None) if rows is None else list(rows)
        headers = {"term": "", "estimate": "Estimate", "std_error": "Std. Error", "df": "df"}
        headers |= {"statistic": f"{letter} value", "p_value": f"Pr(>|{letter}|)"}
        columns = {name: values[shown] for name, values in self.tidy().items() if name in headers}
        title += f" ({self.covariance})" if self.covariance else ""
        return Table(columns, title=title, headers=headers, stars=True)


def square_root(covariance: np.ndarray) -> np.ndarray:
    """A factor R with R R' equal to a positive semi-definite matrix whose entries are on one scale."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.where(values > 1e-15 * values.max(initial=0), values, 0.0))
