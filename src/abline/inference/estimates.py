"""Estimates: coefficients and their covariance, from which summaries, tests and intervals follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from abline.inference.freedom import Freedom
from abline.inference.hypotheses import read_hypotheses
from abline.inference.wald import wald_test
from abline.numerics import tails
from abline.numerics.double_double import Extended
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis, Solution
from abline.numerics.stack import Stack
from abline.results.errors import require_fraction
from abline.results.hypothesis_test import Test
from abline.results.named import Named
from abline.results.table import Table

VISIBLE = 1e-7  # a smaller share of a direction is rounding error

SINGULAR = 1e-7


@dataclass(frozen=True, eq=False)
class Estimates:
    """The covariance is held as a square root, `basis.root @ mixing`, which loses half as many digits.

    Attributes:
        values: NaN where aliased.
        centred: The coefficients of x − `basis.origin`, zero where aliased.
        mixing: A number (σ, classically) or a matrix with a row for each of the basis's coordinates.
        df: Degrees of freedom of the t tests, for all or for each; infinite for z tests.
        covariance: Which covariance this is, for display; empty for the model's own.
        blind: Unit columns, in the basis's coordinates, along which the variance is unknown.
        unknown: Further coefficients whose own variance is unknown.
        limits: `values`, but infinite where separation takes a coefficient that way. None without separation.
        owners: Each coefficient's column of the model matrix, unless they are in step.
        bias: A root of the part of the covariance that allows for smoothing, which a sandwich keeps.
        freedom: The source of each contrast's own degrees of freedom, under CR2.
        wishart: Whether the covariance is a mean of `df` independent outer products.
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
    limits: np.ndarray | None = None
    bias: np.ndarray | None = None
    owners: np.ndarray | None = None
    freedom: Freedom | None = None
    wishart: bool = False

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
        se[np.isnan(self.values)] = np.nan
        return se

    @property
    def coefficients(self) -> np.ndarray:
        """As they are shown."""
        return self.values if self.limits is None else self.limits

    @property
    def separated(self) -> np.ndarray:
        """Which coefficients have no finite estimate, though their columns are not aliased."""
        return np.isnan(self.values) & self.basis.kept & (self.limits is not None)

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

    def sandwiched(self, mixing: np.ndarray, covariance: str, df: float | None = None) -> Estimates:
        """With this root of a sandwich's meat in place of the model's own sampling variance."""
        mixing = mixing if self.bias is None else np.column_stack([mixing, self.bias])
        return replace(self, mixing=mixing, covariance=covariance, df=self.df if df is None else df)

    def with_freedom(self, freedom: Freedom) -> Estimates:
        df, known = np.full(len(self.names), np.nan), np.isfinite(self.se)
        df[known] = freedom.single(self.basis.root[known])
        return replace(self, df=df, freedom=freedom)

    def named(self, column: Literal["estimate", "std_error"]) -> Named:
        return Named(self.names, self.coefficients if column == "estimate" else self.se)

    def of_columns(self, columns: Sequence[int]) -> list[int]:
        """The coefficients of some columns of the model matrix."""
        return (
            list(columns) if self.owners is None else np.flatnonzero(np.isin(self.owners, columns)).tolist()
        )

    def hypotheses(self, texts: Sequence[str]) -> tuple[Estimates, np.ndarray, np.ndarray]:
        """The estimates that some written hypotheses Cβ = t are about, C (k, p), and t (k,)."""
        return self, *read_hypotheses(texts, self.names)

    def denominator_df(self, contrasts: np.ndarray) -> float:
        """For a joint test of these contrasts; infinite for chi-squared."""
        if self.wishart:
            df = float(np.min(self.df)) - len(contrasts) + 1
            return df if df > 0 else np.nan
        if self.freedom is None:
            return float(np.min(self.df))
        coordinates = contrasts @ self.basis.root
        return self.freedom.joint(coordinates) if np.isfinite(self.mixed(coordinates)).all() else np.nan

    def df_of(self, coordinates: np.ndarray) -> np.ndarray | float:
        """The degrees of freedom of each single contrast, given as a row in the basis's coordinates."""
        if self.freedom is None:
            return float(np.min(self.df))
        df = self.freedom.of_many(coordinates)
        return df if self.blind is None else np.where(np.isnan(self.mixed(coordinates)[:, 0]), np.nan, df)

    def df_of_rows(self, matrix: Matrix) -> np.ndarray | float:
        """Those of x'β for each row."""
        return float(np.min(self.df)) if self.freedom is None else self.df_of(self.basis.whiten(matrix))

    def reference(self, contrasts: np.ndarray) -> tuple[float, float]:
        """For a joint test, the factor on Wald's statistic and the denominator's degrees of freedom."""
        df = self.denominator_df(contrasts)
        if (self.freedom is None and not self.wishart) or not len(contrasts):
            return 1.0, df
        return df / (df + len(contrasts) - 1), df  # Hotelling's T² as an F

    def test(
        self, method: str, contrasts: np.ndarray, targets: np.ndarray | float = 0.0, given: int = 0
    ) -> Test:
        """The Wald test of `contrasts @ β = targets`, assuming that the first `given` of them hold."""
        tested = contrasts[given:]
        statistic = self.wald_statistic(contrasts, targets, given)
        scale, df = self.reference(tested)
        return wald_test(method, scale * statistic, len(tested), df)

    def interval(self, contrast: np.ndarray, level: float) -> tuple[float, float]:
        """The values of one contrast, (p,), that `test` accepts."""
        value = float(contrast @ np.where(np.isnan(self.values), 0.0, self.values))
        se = np.linalg.norm(self.mixed(contrast[None] @ self.basis.root))
        half_width = float(tails.critical(level, self.denominator_df(contrast[None])) * se)
        return value - half_width, value + half_width

    def overall_test(self, intercepts: Sequence[int]) -> Test:
        """The Wald test that every other coefficient is zero."""
        test = self.test(
            "Wald test", self.selecting([k for k in range(len(self.names)) if k not in intercepts])
        )
        return test if self.limits is None else replace(test, statistic=np.nan, p_value=np.nan)

    def wald_statistic(
        self, contrasts: np.ndarray, targets: np.ndarray | float = 0.0, given: int = 0
    ) -> float:
        """Chi-squared for `contrasts @ β = targets`, assuming that the first `given` of them hold.

        It is NaN if their covariance is singular, as when there are fewer clusters than contrasts.
        """
        distance = contrasts @ np.where(np.isnan(self.values), 0.0, self.values) - targets
        directions, triangle = np.linalg.qr((contrasts @ self.basis.root).T)
        if len(contrasts) == given or len(contrasts) > self.basis.rank or not triangle.diagonal().all():
            return np.nan
        standard = np.linalg.solve(triangle.T, distance)
        spread = self.mixed(directions.T)
        if not np.isfinite(spread).all() or not np.isfinite(standard).all():
            return np.nan
        if not spread.any():
            return np.inf if standard[given:].any() else np.nan
        triangle = np.linalg.qr(spread.T).R
        if (
            len(triangle) < len(contrasts)
            or np.abs(triangle.diagonal()).min() <= SINGULAR * np.abs(triangle).max()
        ):
            return np.nan
        return float(np.square(np.linalg.solve(triangle.T, standard)[given:]).sum())

    def selecting(self, columns: Sequence[int]) -> np.ndarray:
        """The contrasts that pick out these coefficients, less the aliased ones."""
        picked = [column for column in columns if not np.isnan(self.values[column])]
        contrasts = np.zeros((len(picked), len(self.names)))
        contrasts[np.arange(len(picked)), picked] = 1.0
        return contrasts

    def times(self, matrix: Matrix | Stack) -> np.ndarray:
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
            statistic, half_width = self.values / self.se, tails.critical(level, self.df) * self.se
        df = {"df": self.df} if isinstance(self.df, np.ndarray) else {}
        return {
            "term": np.array(self.names, dtype=object),
            "estimate": self.coefficients.copy(),
            "std_error": self.se.copy(),
            **df,
            "statistic": statistic,
            "p_value": tails.two_sided(statistic, self.df),
            "conf_low": self.values - half_width,
            "conf_high": self.values + half_width,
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
