"""The functions of a formula that first learn something from all the rows: centres, knots, polynomials.

A learner gets the values of its first argument and its constant options, and returns a rule that is then
applied alike to every chunk and to new data.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias, cast

import numpy as np

from abline.formula.intervals import MOST_DIGITS, Intervals, even_breaks, interval_names
from abline.formula.terms import MOST_COLUMNS
from abline.formula.values import (
    Columns,
    Misuse,
    Unit,
    Value,
    constants,
    finite_constants,
    flag,
    label_of,
    whole_number,
)
from abline.numerics import splines
from abline.numerics.double_double import Extended, extended, rounded
from abline.numerics.quantiles import MapParts, quantiles

MOST_DEGREE = 50
MOST_SPLINE_DF = 1000
MOST_INTERVALS = 5000
IN_SAME_UNIT = ("mean", "median", "quantile", "min", "max", "sum", "sd")

Rule: TypeAlias = Callable[..., Value]  # of a column or, for poly, of several


@dataclass(frozen=True)
class Observed:
    """The finite values of an expression, which may be too many to hold."""

    map_parts: MapParts
    unit: Unit | None = None

    def total(self, function: Callable[[np.ndarray], Any]) -> Any:
        return np.sum(list(self.map_parts(function)), axis=0)

    def count_and_mean(self) -> tuple[int, float]:
        count, total = self.total(lambda x: [len(x), x.sum()])
        if not count:
            raise Misuse("there are no values to learn from")
        return int(count), total / count + self.total(lambda x: (x - total / count).sum()) / count

    def spread_about(self, centre: float, count: int) -> float:
        return float(np.sqrt(self.total(lambda x: ((x - centre) ** 2).sum()) / max(count - 1, 1)))

    def range(self) -> np.ndarray:
        ends = np.array(list(self.map_parts(lambda x: [x.min(initial=np.inf), x.max(initial=-np.inf)])))
        if not np.isfinite(ends).any():
            raise Misuse("there are no values to learn from")
        return np.array([ends[:, 0].min(), ends[:, 1].max()])


def _constant(value: float, x: Extended) -> Value:
    return np.float64(value)


def _mean(x: Observed) -> Rule:
    return partial(_constant, x.count_and_mean()[1])


def _sd(x: Observed) -> Rule:
    count, mean = x.count_and_mean()
    return partial(_constant, x.spread_about(mean, count))


def _median(x: Observed) -> Rule:
    return partial(_constant, quantiles(x.map_parts, [0.5])[0])


def _variance(x: Observed) -> Rule:
    count, mean = x.count_and_mean()
    return partial(_constant, x.spread_about(mean, count) ** 2)


def _several(values: tuple, x: Extended) -> Value:
    return values


def _quantile(x: Observed, probs: Value = (0.0, 0.25, 0.5, 0.75, 1.0)) -> Rule:
    shares = finite_constants(probs, "probs")
    if not 0 < len(shares) <= MOST_INTERVALS or not np.all((shares >= 0) & (shares <= 1)):
        raise Misuse("probs must be numbers from 0 to 1")
    found = quantiles(x.map_parts, shares)
    return partial(_constant, found[0]) if len(found) == 1 else partial(_several, tuple(found.tolist()))


def _breaks(x: Observed, breaks: Value) -> np.ndarray:
    if len(constants(breaks)) == 1:
        low, high = x.range()
        return even_breaks(low, high, whole_number(constants(breaks)[0], "breaks", 2, MOST_INTERVALS))
    if not constants(breaks) or not all(
        isinstance(at, float) and not np.isnan(at) for at in constants(breaks)
    ):
        raise Misuse("breaks must be a count or numbers, such as c(0, 18, 65, Inf)")
    distinct = np.unique(constants(breaks))
    if len(distinct) < len(constants(breaks)):
        raise Misuse("some breaks are the same. Give fewer")
    return distinct


def _cut(
    x: Observed,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = None,
    dig_lab: Value = 3.0,
    ordered_result: Value = False,
) -> Rule:
    edges = _breaks(x, breaks)
    # As in R, the intervals between dates include their first day, and are named for it.
    dated = x.unit if x.unit and x.unit.kind != "duration" and len(constants(breaks)) > 1 else None
    side, closed = (
        not dated if right is None else flag(right, "right"),
        flag(include_lowest, "include.lowest"),
    )
    if labels is None and dated and np.isfinite(edges[:-1]).all():
        starts = dated.column(np.ceil(edges[:-1]) if dated.kind == "date" and not side else edges[:-1])
        names = tuple(starts.show(place).removesuffix(" 00:00:00") for place in range(len(starts)))
    elif labels is None:
        names = interval_names(edges, side, closed, whole_number(dig_lab, "dig.lab", 1, MOST_DIGITS))
    else:
        names = tuple(map(label_of, constants(labels)))
        if labels is not False and len(names) != len(edges) - 1:
            raise Misuse(f"there are {len(edges) - 1} intervals, but {len(names)} labels")
    return Intervals(
        edges, side, closed, None if labels is False else names, flag(ordered_result, "ordered_result")
    )


@dataclass(frozen=True)
class Standardised:
    centre: float
    spread: float

    def __call__(self, x: Extended) -> Value:
        return (x - self.centre) / self.spread

    def undo(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * z


def _scale(x: Observed, center: Value = True, scale: Value = True) -> Rule:
    count, mean = x.count_and_mean()
    centre = mean * center if isinstance(center, bool) else finite_constants(center, "center")[0]
    spread = x.spread_about(centre, count) if scale is True else 1.0 if scale is False else None
    spread = finite_constants(scale, "scale")[0] if spread is None else spread
    if not spread:
        raise Misuse("a constant cannot be scaled")
    return Standardised(float(centre), float(spread))


def _raw_powers(degree: int, x: Extended) -> Value:
    return Columns.numbered([x**power for power in range(1, degree + 1)])


def _polynomials(middle: float, centres: list[float], norms: list[float], x: Extended) -> list[np.ndarray]:
    """Orthonormal polynomials by their three-term recurrence, the constant first."""
    shifted = rounded(x) - middle
    columns = [np.zeros_like(shifted), np.full_like(shifted, 1 / norms[0])]
    for k, centre in enumerate(centres):
        columns.append(((shifted - centre) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return columns[1:]


def _orthogonal(middle: float, centres: list[float], norms: list[float], x: Extended) -> Value:
    return Columns.numbered(_polynomials(middle, centres, norms, x)[1:])


def _poly(x: Observed, degree: Value = 1.0, *, raw: Value = False) -> Rule:
    top = whole_number(degree, "degree", 1, MOST_DEGREE)
    if flag(raw, "raw"):
        return partial(_raw_powers, top)
    distinct = np.unique(np.concatenate(list(x.map_parts(lambda values: np.unique(values)[: top + 1]))))
    if len(distinct) <= top:
        raise Misuse(f"degree {top} needs more than {top} distinct values, and there are {len(distinct)}")
    count, middle = x.count_and_mean()
    centres: list[float] = []
    norms = [float(np.sqrt(count))]

    def moments(values: np.ndarray) -> list[float]:
        squares = _polynomials(middle, centres, norms, values)[-1] ** 2
        return [squares.sum(), (values - middle) @ squares]

    # Stieltjes' procedure: a pass gives the newest polynomial's norm and the next one's centre.
    for _ in range(top + 1):
        squares, weighted = x.total(moments)
        norms[-1] *= float(np.sqrt(squares))
        centres.append(float(weighted / squares))
        norms.append(1.0)
    return partial(_orthogonal, middle, centres[:-1], norms[:-1])


def powers_up_to(degree: int, variables: int) -> list[tuple[int, ...]]:
    """The powers of each variable in each term of a polynomial, with the first varying fastest."""
    if math.comb(degree + variables, degree) - 1 > MOST_COLUMNS:
        raise Misuse(f"it would have more than the limit of {MOST_COLUMNS:,} columns")
    choices = itertools.combinations_with_replacement(range(variables + 1), degree)
    powers = [tuple(choice.count(k) for k in range(variables)) for choice in choices]
    return sorted(powers, key=lambda term: term[::-1])[1:]


def _products(rules: Sequence[Rule], powers: Sequence[tuple[int, ...]], *xs: Extended) -> Value:
    bases = [cast(Columns, rule(x)).arrays for rule, x in zip(rules, xs, strict=True)]
    arrays = [
        reduce(operator.mul, (basis[power - 1] for basis, power in zip(bases, term, strict=True) if power))
        for term in powers
    ]
    return Columns(arrays, [".".join(map(str, term)) for term in powers])


def surface(x: Sequence[Observed], degree: Value = 1.0, *, raw: Value = False) -> Rule:
    """R's polym: products of each variable's own polynomials, up to a total degree."""
    powers = powers_up_to(whole_number(degree, "degree", 1, MOST_DEGREE), len(x))
    return partial(_products, [_poly(each, degree, raw=raw) for each in x], powers)


def _spline(basis: Callable[[np.ndarray], np.ndarray], x: Extended) -> Value:
    return Columns.numbered(list(np.ascontiguousarray(basis(rounded(x)).T)))


def _knots(x: Observed, df: Value, knots: Value, ends: Value, without_knots: int) -> dict[str, Any]:
    boundary = x.range() if ends is None else np.sort(finite_constants(ends, "Boundary.knots"))
    if len(boundary) != 2 or boundary[0] == boundary[1]:
        raise Misuse("a spline needs two different boundary knots, and values that vary")
    low, high = boundary
    if knots is not None:
        inner = np.sort(finite_constants(knots, "knots"))
        if len(inner) > MOST_SPLINE_DF or not np.all((low < inner) & (inner < high)):
            raise Misuse(f"knots must lie strictly between {low:g} and {high:g}")
        return {"knots": inner, "boundary": boundary}
    count = 0 if df is None else whole_number(df, "df", without_knots, MOST_SPLINE_DF) - without_knots
    inner = np.linspace(0, 1, count + 2)[1:-1]
    if count:
        inner = quantiles(lambda f: x.map_parts(lambda v: f(v[(v >= low) & (v <= high)])), inner)
        inside = inner[(inner > low) & (inner < high)]
        if not inside.size:
            raise Misuse("the values are so tied that every knot falls on the boundary. Give knots = c(...)")
        # As in R, a knot on the boundary moves an eighth of the way to the nearest one inside.
        inner = np.clip(inner, low + (inside[0] - low) / 8, high - (high - inside[-1]) / 8)
    return {"knots": inner, "boundary": boundary}


def _bs(
    x: Observed,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3.0,
    intercept: Value = False,
    Boundary_knots: Value = None,
) -> Rule:
    order, whole = whole_number(degree, "degree", 1, MOST_DEGREE), flag(intercept, "intercept")
    placed = _knots(x, df, knots, Boundary_knots, order + whole)
    return partial(_spline, partial(splines.b_spline, **placed, degree=order, intercept=whole))


def _ns(
    x: Observed, df: Value = None, knots: Value = None, intercept: Value = False, Boundary_knots: Value = None
) -> Rule:
    whole = flag(intercept, "intercept")
    placed = _knots(x, df, knots, Boundary_knots, 1 + whole)
    return partial(_spline, partial(splines.natural_spline, **placed, intercept=whole))


LEARNERS: dict[str, Callable[..., Rule]] = {
    "scale": _scale,
    "poly": _poly,
    "polym": _poly,
    "bs": _bs,
    "ns": _ns,
    "mean": _mean,
    "sd": _sd,
    "var": _variance,
    "sum": lambda x: partial(_constant, x.total(np.sum)),
    "median": _median,
    "quantile": _quantile,
    "cut": _cut,
    "min": lambda x: partial(_constant, x.range()[0]),
    "max": lambda x: partial(_constant, x.range()[1]),
}


def apply(rule: Rule, xs: Sequence[Extended], precise: bool) -> Value:
    return rule(*(map(extended, xs) if precise else xs))
