"""The parameters of a GLS fit's errors, with Wald intervals on the scales on which they were estimated."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from abline.models.gls.variances import Power, Strata
from abline.numerics import tails
from abline.numerics.covariance.correlations import Serial
from abline.results.errors import require_fraction
from abline.results.table import Table
from abline.results.wording import number

if TYPE_CHECKING:
    from abline.models.gls.fit import GlsFit

FLAT = 1e-6


def per_unit(rho: float, step: float) -> float:
    """The correlation at a distance of 1, from that at `step`. A negative one may have no such root."""
    return math.copysign(abs(rho) ** (1 / step), rho) if rho >= 0 or step % 2 == 1 else math.nan


def table(fit: GlsFit, level: float) -> Table:
    require_fraction("level", level)
    curvatures, axes = np.linalg.eigh(fit.hessian)
    variances = np.square(axes) @ (2 / np.maximum(curvatures, FLAT**2))
    half_widths = tails.critical(level, np.inf) * np.sqrt(np.where(variances < 1 / FLAT, variances, np.nan))
    names, rows = [], []
    for (name, scale), value, width in zip(_scales(fit), fit.point, half_widths, strict=True):
        names.append(name)
        with np.errstate(all="ignore"):
            rows.append(
                [scale(value + side * width) for side in (0, -1, 1)]
                if width >= 0
                else [scale(value), *[np.nan] * 2]
            )
    estimate, low, high = np.reshape(rows, (-1, 3)).T
    return Table({"parameter": names, "estimate": estimate, "conf_low": low, "conf_high": high})


def _scales(fit: GlsFit) -> Iterator[tuple[str, Callable[[float], float]]]:
    """Each parameter's name, and the function that gives it from the number that was searched for."""
    family, variances = fit.arrangement.family, fit.variances
    if family:
        yield (
            "rho"
            + (
                f" at a lag of {number(family.step)}"
                if isinstance(family, Serial) and family.step != 1
                else ""
            ),
            family.rho,
        )
    if isinstance(variances, Power):
        yield "power", lambda value: value / variances.spread
    if isinstance(variances, Strata):
        levels = variances.groups.levels(fit.sample.design)
        reference = levels.pop(variances.reference)
        yield from ((f"sd of {level} / {reference}", np.exp) for level in levels)
