"""Degrees of freedom for the tests of a generalised or nonlinear mixed model, from its working linear model.

With few groups, maximum likelihood's variances are both uncertain and too small. Satterthwaite's method
allows for the first, one scoring step towards REML measures the second, and Kenward and Roger's (1997) term
adds what the variances' error does to the coefficients. The standard errors stay those of maximum likelihood,
so all this goes into the degrees of freedom: they are those of the t whose 95% interval is as wide as the
corrected one. The parameters are the variances themselves, so the method also holds on the boundary.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import special

from abline.inference.estimates import Estimates
from abline.models.mixed.satterthwaite import single_df
from abline.numerics.covariance.charts import Block, unit_covariances
from abline.numerics.covariance.effects import Grouping, probes, times
from abline.numerics.covariance.penalised import Penalised

LEVEL = 0.95
LEAST_DF, MOST_DF = 0.5, 1e6
PROBE_CELLS, PROBED_LEVELS = 200_000, 400


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmmEstimates(Estimates):
    """Both matrices act on contrasts in the basis's coordinates.

    Attributes:
        derivatives: The relative change in the covariance for each independent error in the variances.
        shortfall: The share by which the covariance falls short.
    """

    derivatives: np.ndarray
    shortfall: np.ndarray

    @classmethod
    def of(cls, estimates: Estimates, derivatives: np.ndarray, shortfall: np.ndarray) -> GlmmEstimates:
        given: dict[str, Any] = {field.name: getattr(estimates, field.name) for field in fields(estimates)}
        given["df"] = _single(estimates.basis.root, derivatives, shortfall)
        return cls(**given, derivatives=derivatives, shortfall=shortfall)

    def df_of(self, coordinates: np.ndarray) -> np.ndarray | float:
        if self.covariance:
            return super().df_of(coordinates)
        return _single(coordinates, self.derivatives, self.shortfall)

    def denominator_df(self, contrasts: np.ndarray) -> float:
        """Those of the F whose 95% point is that of the corrected test."""
        if self.covariance:
            return super().denominator_df(contrasts)
        if not len(contrasts):
            return np.nan
        axes = np.linalg.qr((contrasts @ self.basis.root).T).Q.T
        shares, turn = np.linalg.eigh(axes @ self.shortfall @ axes.T)
        df = 1 / np.mean(1 / _bounded(single_df(turn.T @ axes, self.derivatives)))
        return float(_matched(len(axes), np.array([df]), 1 + max(shares.mean(), 0.0))[0])


def _single(coordinates: np.ndarray, derivatives: np.ndarray, shortfall: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        units = coordinates / np.hypot.reduce(coordinates, axis=1, initial=0.0, keepdims=True)
    inflation = 1 + np.maximum(np.einsum("ij,ij->i", units @ shortfall, units), 0.0)
    return _matched(1, _bounded(single_df(coordinates, derivatives)), inflation)


def _bounded(df: np.ndarray) -> np.ndarray:
    return np.clip(df, 1.0, MOST_DF)


def _matched(tested: int, df: np.ndarray, inflation: np.ndarray | float) -> np.ndarray:
    """The denominator df at which F's critical value is `inflation` times what it is at `df`."""
    grid = np.linspace(MOST_DF**-0.5, LEAST_DF**-0.5, 400) ** 2  # of 1/df, in which its log is nearly linear
    critical = np.log(special.fdtri(tested, 1 / grid, LEVEL))
    matched = 1 / np.interp(np.interp(1 / df, grid, critical) + np.log(inflation), critical, grid)
    return np.where(matched > MOST_DF / 2, np.inf, matched)  # near the cap, a number would be only the cap's


def corrections(
    x: np.ndarray,
    weights: np.ndarray,
    z: Sequence[Grouping],
    penalised: Penalised,
    groupings: Sequence[Grouping],
    blocks: Sequence[Block],
) -> tuple[np.ndarray, np.ndarray]:
    """`derivatives` and `shortfall`, for V = W⁻¹ + zz' and columns `x`, p × rows.

    V's parameters are those of the `blocks` of `groupings`, among which a spread has a level for each row.
    """

    def inverse_times(vectors: np.ndarray) -> np.ndarray:
        weighed = vectors * weights
        return weighed - weights * times(z, penalised.solve([own.sums(weighed) for own in z]))

    weighed = inverse_times(x)
    values, axes = np.linalg.eigh(weighed @ x.T)
    weighed = (axes / np.sqrt(np.maximum(values, 1e-12)) @ axes.T) @ weighed

    def projected(vectors: np.ndarray) -> np.ndarray:
        """P times them."""
        return inverse_times(vectors) - (vectors @ weighed.T) @ weighed

    units = unit_covariances(blocks, [own.width for own in groupings])
    scores = [own.sums(weighed) for own in groupings]
    slopes = np.array(
        [np.tensordot(scores[f], np.tensordot(unit, scores[f], 1), ([0, 2], [0, 2])) for _, f, unit in units]
    )
    # REML's information, ½ tr(P V_j P V_k), from the factor of each pair that has fewer levels.
    information = np.zeros((len(units),) * 2)
    for a in np.argsort([-own.levels for own in groupings], kind="stable"):
        probed = projected(_probed(groupings[a]).reshape(-1, len(weights)))
        for b, other in enumerate(groupings):
            reached = other.sums(probed).reshape(other.width * groupings[a].width, -1)
            products = (reached @ reached.T).reshape((other.width, groupings[a].width) * 2)
            mine, theirs = ([j for j, (_, f, _) in enumerate(units) if f == own] for own in (a, b))
            first, second = (np.array([units[j][2] for j in own]) for own in (mine, theirs))
            part = np.tensordot(np.tensordot(first, products, ([1, 2], [1, 3])), second, ([1, 2], [1, 2])) / 2
            information[np.ix_(mine, theirs)], information[np.ix_(theirs, mine)] = part, part.T
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    values, axes = np.linalg.eigh(information / np.outer(scales, scales))
    known = values > 1e-8
    errors = (axes[:, known] / np.sqrt(values[known])).T / scales
    derivatives = np.tensordot(errors, slopes, 1)
    shortfall = np.tensordot(np.trace(derivatives, axis1=1, axis2=2) / 2, derivatives, 1)
    for error in errors:
        changes = [np.zeros((own.width,) * 2) for own in groupings]
        for size, (_, f, unit) in zip(error, units, strict=True):
            changes[f] += size * unit
        moved = times(groupings, [np.tensordot(a, b, 1) for a, b in zip(changes, scores, strict=True)])
        shortfall += 2 * projected(moved) @ moved.T
    return derivatives, shortfall


def _probed(grouping: Grouping) -> np.ndarray:
    """Z times probes of its levels, for each effect: k × probes × rows."""
    most = max(PROBE_CELLS // grouping.columns.size, PROBED_LEVELS // grouping.levels + 1)
    return grouping.columns[:, None] * probes(grouping.levels, most).take(grouping.codes, axis=1)
