"""Quantities: functions of a fit's coefficients, with the delta method's errors, pooled if need be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abline.incomplete import rubin
from abline.models.fit import Fit
from abline.models.model import Member
from abline.numerics import tails

RESERVED = ("term", "contrast", "outcome", "equation", "estimate", "std_error", "df", "statistic", "p_value")


@dataclass(frozen=True, eq=False)
class Quantities:
    """k quantities, from one fit or from each of those to m imputations.

    Attributes:
        sums: For each fit, k × (1 + r): each value, and then its gradient in the coordinates of the basis.
            Any further columns are errors that are independent of the coefficients'.
        scale_errors: For each fit, the relative error of a factor that all the values share, and that the
            coefficients do not account for.
    """

    fits: Sequence[Fit]
    sums: Sequence[np.ndarray]
    scale_errors: Sequence[float] = ()

    def combined(self, contrasts: np.ndarray) -> Quantities:
        """Linear combinations, of which each is unknown only if it involves a quantity that is."""

        def applied(sums: np.ndarray) -> np.ndarray:
            known = np.isfinite(sums)
            return np.where(np.abs(contrasts) @ ~known, np.nan, contrasts @ np.where(known, sums, 0.0))

        return Quantities(self.fits, [applied(sums) for sums in self.sums], self.scale_errors)

    def __getitem__(self, rows: slice | np.ndarray) -> Quantities:
        return Quantities(self.fits, [sums[rows] for sums in self.sums], self.scale_errors)

    @cached_property
    def values(self) -> np.ndarray:
        return np.mean([sums[:, 0] for sums in self.sums], axis=0)

    @cached_property
    def spread(self) -> np.ndarray:
        """Rows whose inner products are the covariances."""
        m = len(self.fits)
        if m == 1:
            return self._spreads[0]
        between = (self._each - self.values).T * np.sqrt((1 + 1 / m) / (m - 1))
        return np.hstack([np.hstack(self._spreads) / np.sqrt(m), between])

    @cached_property
    def se(self) -> np.ndarray:
        return np.where(np.isfinite(self.values), np.hypot.reduce(self.spread, axis=1), np.nan)

    @cached_property
    def df(self) -> np.ndarray:
        each = np.full((len(self.fits), len(self.values)), np.nan)
        for df, fit, sums in zip(each, self.fits, self.sums, strict=True):
            gradients = _gradients(fit, sums)
            known = np.isfinite(sums).all(axis=1) & gradients.any(axis=1)
            if known.any():
                df[known] = fit.estimates.df_of(gradients[known])
        if len(self.fits) == 1:
            return each[0]
        first = self.fits[0]
        rows_left = max(first.sample.census.used - first.estimates.basis.rank, 1)
        complete = np.where(np.isinf(each), rows_left, each).mean(axis=0)
        variances = np.array([np.square(spread).sum(axis=1) for spread in self._spreads])
        return rubin.combine(self._each, variances, complete)["df"]

    @property
    def has_df(self) -> bool:
        """Whether the degrees of freedom differ from one quantity to another."""
        return len(self.fits) > 1 or isinstance(self.fits[0].estimates.df, np.ndarray)

    def tidy(self, level: float) -> dict[str, np.ndarray]:
        """The columns of a fit's own `tidy`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic, half_width = self.values / self.se, tails.critical(level, self.df) * self.se
        return {
            "estimate": self.values,
            "std_error": self.se,
            **({"df": self.df} if self.has_df else {}),
            "statistic": statistic,
            "p_value": tails.two_sided(statistic, self.df),
            "conf_low": self.values - half_width,
            "conf_high": self.values + half_width,
        }

    @cached_property
    def _each(self) -> np.ndarray:
        return np.array([sums[:, 0] for sums in self.sums])

    @cached_property
    def _spreads(self) -> list[np.ndarray]:
        errors = self.scale_errors or [0.0] * len(self.fits)
        return [
            np.column_stack(
                [
                    fit.estimates.mixed(_gradients(fit, sums)),
                    sums[:, 1 + fit.estimates.basis.rank :],
                    error * sums[:, 0],
                ]
            )
            if has_errors(fit)
            else np.full((len(sums), 1), np.nan)
            for fit, sums, error in zip(self.fits, self.sums, errors, strict=True)
        ]


def _gradients(fit: Fit, sums: np.ndarray) -> np.ndarray:
    return sums[:, 1 : 1 + fit.estimates.basis.rank]


def has_errors(fit: Fit) -> bool:
    """Whether its coefficients have a covariance."""
    return Member.COEFFICIENTS not in fit.model.lacks and bool(np.isfinite(fit.estimates.se).any())


def stack(blocks: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Columns from blocks of rows, in which one text stands for a whole column of it."""

    def column(block: Mapping[str, Any], name: str) -> np.ndarray:
        value = block[name]
        return np.full(len(block["estimate"]), value, dtype=object) if isinstance(value, str) else value

    return {name: np.concatenate([column(block, name) for block in blocks]) for name in blocks[0]}


def heading(name: str) -> str:
    """A column of the data as the heading of a column of a table, which has names of its own."""
    return f"{name} (level)" if name in (*RESERVED, "conf_low", "conf_high") else name
