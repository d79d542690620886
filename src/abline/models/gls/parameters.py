"""The parameters of a GLS fit's errors, with Wald intervals on the scales on which they were estimated."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from abline.models.gls.structure import TIME, name_of
from abline.models.gls.variances import Power, Strata
from abline.numerics import tails
from abline.numerics.covariance.correlations import Serial
from abline.results.document import Block, Text
from abline.results.errors import require_fraction
from abline.results.table import Table
from abline.results.wording import count, number

if TYPE_CHECKING:
    from abline.models.gls.fit import GlsFit

MOST_SHOWN = 30
FLAT = 1e-6


def per_unit(rho: float, step: float) -> float:
    """The correlation at a distance of 1, from that at `step`. A negative one may have no such root."""
    return math.copysign(abs(rho) ** (1 / step), rho) if rho >= 0 or step % 2 == 1 else math.nan


def table(fit: GlsFit, level: float) -> Table:
    require_fraction("level", level)
    curvatures, axes = np.linalg.eigh(fit.hessian)
    variances = np.square(axes) @ (2 / np.maximum(curvatures, FLAT**2))
    reach = tails.critical(level, np.inf) * np.sqrt(np.where(variances < 1 / FLAT, variances, np.nan))
    names, rows = [], []
    for (name, scale), value, width in zip(_scales(fit), fit.point, reach, strict=True):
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


def blocks(fit: GlsFit) -> list[Block]:
    found = table(fit, 0.95)
    if not len(found):
        return [Text("The errors are independent and of one variance, as in lm.")]
    headers = {"parameter": "", "estimate": "Estimate", "conf_low": "2.5 %", "conf_high": "97.5 %"}
    notes = [f"error_parameters() has {len(found) - MOST_SHOWN:,} more."] * (len(found) > MOST_SHOWN)
    shown = Table(
        {name: found[name][:MOST_SHOWN] for name in found}, title="Errors", headers=headers, notes=notes
    )
    return [shown, Text("\n".join(_descriptions(fit)))]


def _descriptions(fit: GlsFit) -> Iterator[str]:
    groups, variances = fit.arrangement.groups, fit.variances
    within = f" within {count(len(groups), 'level')} of {groups.name}" if groups else ""
    if isinstance(fit.arrangement.family, Serial):
        clock = name_of(fit.sample, TIME) if TIME in fit.sample.design.variables else "the order of the rows"
        uneven = "" if fit.arrangement.family.signed else " With such uneven times it cannot be negative."
        yield f"Correlation: AR(1) in {clock}{within}.{uneven}"
    elif groups:
        yield f"Correlation: exchangeable{within}."
    if isinstance(variances, Power):
        yield f"Standard deviation: {number(fit.sigma)} × |fitted / {number(variances.unit)}|^power."
    if isinstance(variances, Strata):
        reference = variances.groups.levels(fit.sample.design)[variances.reference]
        yield f"Standard deviation: by {variances.groups.name}; the residual standard error is {reference}'s."
