"""Intervals for the standard deviations and correlations of a mixed model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from abline.models.mixed.effects import RandomEffects
from abline.numerics.covariance.intervals import Landscape, Region
from abline.results.table import Table

NONE = 1e-3  # a standard deviation that is so small a share of its upper end is the boundary
Value = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Profiled:
    """A fit's deviance, and what each point of it means.

    Attributes:
        roots: Those of `RandomEffects`, times σ.
        others: The term, the square, and the power of that square to show, for each parameter of the rows.
    """

    landscape: Landscape
    roots: Callable[[np.ndarray], Sequence[np.ndarray]]
    others: Sequence[tuple[str, Value, float]]


class Varying(NamedTuple):
    """Effects that may be correlated, and their covariance's root at a point of the landscape."""

    group: str
    names: Sequence[str]
    correlations: np.ndarray
    root: Callable[[np.ndarray], np.ndarray]


def table(effects: RandomEffects, profiled: Profiled, level: float, method: str) -> Table:
    def root(place: int, point: np.ndarray) -> np.ndarray:
        return list(replace(effects, roots=profiled.roots(point), sigma=1.0).components())[place].root

    parts = [
        Varying(own.factor.groups.name, own.block.names, own.correlations, partial(root, place))
        for place, own in enumerate(effects.components())
    ]
    return table_of(parts, profiled, level, method)


def table_of(parts: Sequence[Varying], profiled: Profiled, level: float, method: str) -> Table:
    region, centre, rows = Region(profiled.landscape, level), profiled.landscape.centre, []

    def covariance(point: np.ndarray, place: int) -> np.ndarray:
        root = parts[place].root(point)
        return root @ root.T

    def variance(place: int, k: int, point: np.ndarray) -> float:
        return float(covariance(point, place)[k, k])

    def correlation(place: int, a: int, b: int, point: np.ndarray) -> float:
        own = covariance(point, place)
        return float(own[a, b] / np.sqrt(own[a, a] * own[b, b] + 1e-300))

    def squares(square: Value) -> np.ndarray:
        low, high = region.extreme(square, -1), region.extreme(square, 1)
        return np.array([square(centre), 0.0 if low < NONE**2 * high else low, high])

    for place, (group, names, correlations, _) in enumerate(parts):
        sds = [np.sqrt(squares(partial(variance, place, k))) for k in range(len(names))]
        rows += [(group, f"sd of {name}", *own) for name, own in zip(names, sds, strict=True)]
        for a, b in combinations(range(len(names)), 2):
            ends = [-1.0, 1.0]  # beside a variance that may be zero, any correlation is as likely
            if sds[a][1] and sds[b][1]:
                ends = [region.extreme(partial(correlation, place, a, b), sign) for sign in (-1, 1)]
                ends = [np.sign(end) if abs(end) > 1 - 1e-6 else end for end in ends]
            rows.append((group, f"corr of {names[a]} and {names[b]}", correlations[a, b], *ends))
    for term, square, power in profiled.others:
        with np.errstate(divide="ignore"):
            estimate, *ends = squares(square) ** power
        rows.append(("Residual", term, estimate, *(ends if power > 0 else ends[::-1])))
    names = ("group", "term", "estimate", "conf_low", "conf_high")
    notes = ["The model is too large to profile, so the deviance is taken to be quadratic."]
    return Table(
        dict(zip(names, zip(*rows, strict=True), strict=True)),
        title=f"{100 * level:g}% intervals from the profile of the {method}",
        notes=notes if profiled.landscape.quadratic else [],
    )
