"""Quantities: functions of a fit's coefficients, with the delta method's errors, pooled if need be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
        gaps: For each fit, k × aliases. A quantity is estimable only if all of its own are within ±1. They
            combine as the quantities do, so a difference may be estimable where its parts are not.
    """

    fits: Sequence[Fit]
    sums: Sequence[np.ndarray]
    scale_errors: Sequence[float] = ()
    gaps: Sequence[np.ndarray] = ()

    def combined(self, contrasts: np.ndarray) -> Quantities:
        """Linear combinations, of which each is unknown if it involves a NaN, or has gaps."""

        def applied(sums: np.ndarray) -> np.ndarray:
            known = np.isfinite(sums)
            return np.where(np.abs(contrasts) @ ~known, np.nan, contrasts @ np.where(known, sums, 0.0))

        return replace(self, sums=[*map(applied, self.sums)], gaps=[*map(applied, self.gaps)])

    def __getitem__(self, rows: slice | np.ndarray) -> Quantities:
        return replace(self, sums=[own[rows] for own in self.sums], gaps=[own[rows] for own in self.gaps])

    @cached_property
    def values(self) -> np.ndarray:
        return self._each.mean(axis=0)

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
            known = np.isfinite(sums).all(axis=1) & gradients.any(axis=1) & np.isfinite(self.values)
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
        each = np.array([sums[:, 0] for sums in self.sums])
        for gaps in self.gaps:
            each[:, (np.abs(gaps) > 1).any(axis=1)] = np.nan
        return each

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


def covariance_notes(fit: Fit) -> list[str]:
    """Effects are tested by their standard errors, whatever tests the fit gives its coefficients."""
    if has_errors(fit):
        return fit.estimates.covariance_notes if fit.estimates.covariance else []
    return fit.estimates.covariance_notes or ["The fit has no standard errors, so there are no intervals."]


def stack(blocks: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Columns from blocks of rows, in which one text stands for a whole column of it."""

    def column(block: Mapping[str, Any], name: str) -> np.ndarray:
        value = block[name]
        return np.full(len(block["estimate"]), value, dtype=object) if isinstance(value, str) else value

    return {name: np.concatenate([column(block, name) for block in blocks]) for name in blocks[0]}


def heading(name: str) -> str:
    """A column of the data as the heading of a column of a table, which has names of its own."""
    return f"{name} (level)" if name in (*RESERVED, "conf_low", "conf_high") else name
