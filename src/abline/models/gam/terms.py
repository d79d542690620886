"""Smooth terms: taking `s(x)` out of a formula, and the columns that each one gives."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from abline.data.columns import Labels
from abline.formula.design import Batch
from abline.formula.evaluate import FALLBACKS, bind, misused, split_arguments
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Chain, Dot, Formula, Group, Literal, Name, Node, Unary
from abline.formula.values import Columns, Misuse, Value, flag, whole_number
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.numerics.regression_spline import RegressionSpline
from abline.results.errors import AblineError
from abline.results.wording import count

DEFAULT_KNOTS, MOST_KNOTS = 10, 500
MOST_SMOOTHS, MOST_SPLINE_COLUMNS = 200, 2_000
BY, SPLINES = "(by)", "(splines)"
SURFACES = ("te", "ti", "t2")


@dataclass(frozen=True)
class SmoothTerm:
    """One `s()` as it was written."""

    call: Call
    variable: Node
    size: int | None = None
    fixed: bool = False
    by: Node | None = None

    @property
    def label(self) -> str:
        return f"s({self.variable.text})" + (f":{self.by.text}" if self.by else "")

    @property
    def role(self) -> str:
        """The key of its variable in a Batch."""
        return f"(smooth({self.variable.text}))"

    def resized(self, size: int) -> Call:
        pairs = zip(self.call.arguments, self.call.keywords, strict=True)
        arguments, keywords = zip(*(pair for pair in pairs if pair[1] != "k"), strict=True)
        return Call("s", (*arguments, Literal(float(size))), (*keywords, "k"))


@dataclass(frozen=True)
class Smooth:
    """One curve of a model. A factor `by` gives a term one for each `level`."""

    term: SmoothTerm
    spline: RegressionSpline
    level: str | None = None

    @property
    def label(self) -> str:
        return self.term.label + (self.level or "")

    @property
    def bent(self) -> int:
        """How many of its first columns are penalised."""
        return 0 if self.term.fixed else len(self.spline.roughness)

    @property
    def width(self) -> int:
        """The constant is left to the intercept, unless a number multiplies the curve."""
        return len(self.spline.knots) - (self.term.by is None or self.level is not None)

    def basis(self, x: np.ndarray) -> np.ndarray:
        """Functions × values."""
        return self.spline.columns(x)[: self.width]

    def multiplier(self, batch: Batch) -> np.ndarray:
        if self.term.by is None:
            return np.ones(len(batch))
        by = batch[self.term.by.text]
        return 1.0 * (by.codes == by.levels.index(self.level)) if isinstance(by, Labels) else _lone(by)

    def values(self, batch: Batch) -> np.ndarray:
        return _lone(batch[self.term.role])

    def columns(self, batch: Batch) -> np.ndarray:
        columns = self.basis(self.values(batch))
        return columns if self.term.by is None else columns * self.multiplier(batch)


@dataclass(frozen=True)
class Splines:
    """The model matrix of a GAM: the ordinary columns, and then those of each smooth."""

    smooths: Sequence[Smooth]

    def __call__(self, batch: Batch) -> Matrix:
        held = batch.values.get(SPLINES)
        return batch.x.beside(*(self._columns(batch) if held is None else held.arrays))

    def held_in(self, batch: Batch) -> Batch:
        """The batch with the splines evaluated once, for many passes."""
        columns = self._columns(batch)
        return batch.having(**{SPLINES: Columns(columns, [""] * len(columns))})

    def _columns(self, batch: Batch) -> list[np.ndarray]:
        return [column for smooth in self.smooths for column in smooth.columns(batch)]


def separated(formula: Formula, functions: Collection[str]) -> tuple[Specification, tuple[SmoothTerm, ...]]:
    """The specification of the other terms, which also asks for the smooths' variables, and the smooths."""
    calls = list[Call]()
    right = _remainder(formula.right, calls) or Literal(1.0)
    reserved = {"s", *SURFACES} - set(functions)
    for node in right.walk():
        if isinstance(node, Call) and node.function in reserved:
            raise _misplaced(node)
    terms = tuple(_read(call) for call in dict.fromkeys(calls))
    if formula.response and any(term.variable == formula.response for term in terms):
        raise AblineError(f"The response {formula.response.text} is also a predictor. Remove its smooth.")
    labels = [term.label for term in terms]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise AblineError(f"The formula has {repeated} twice, with different options. Keep one.")
    if any(isinstance(node, Dot) for node in right.walk()):
        smoothed = [term.variable for term in terms if isinstance(term.variable, Name) and not term.by]
        right = Chain((right, *smoothed), ("-",) * len(smoothed)) if smoothed else right
    by = [term.by for term in terms if term.by]
    return Specification(
        Formula(formula.response, right),
        extras={term.role: term.variable for term in terms},
        parts={BY: Chain((Literal(1.0), *by), ("+",) * len(by))} if by else {},
    ), terms


def learn_smooths(terms: Sequence[SmoothTerm], batch: Batch) -> tuple[list[Smooth], list[str]]:
    """The curves, with knots from these rows, and any notes."""
    smooths, notes = [], []
    for term in terms:
        x = _lone(batch[term.role])
        distinct = np.unique(x)
        size = term.size or min(DEFAULT_KNOTS, len(distinct))
        has = f"{term.variable.text} has only {count(len(distinct), 'distinct value')} in the usable rows"
        if len(distinct) < 3:
            raise AblineError(f"{has}, too few for a curve. Write {term.variable.text} in place of s().")
        if len(distinct) < size:
            raise AblineError(f"{has}, too few for {term.call.text}. Use k = {len(distinct)} or less.")
        if size < DEFAULT_KNOTS and not term.size:
            notes.append(f"{has}, so {term.label} has k = {size}.")
        spline = RegressionSpline.learn(x, distinct, size)
        smooths += [Smooth(term, spline, level) for level in _levels(term, batch)]
        if len(smooths) > MOST_SMOOTHS or sum(smooth.width for smooth in smooths) > MOST_SPLINE_COLUMNS:
            raise AblineError(
                f"With {term.call.text} the model passes the limit of {MOST_SMOOTHS} curves or "
                f"{MOST_SPLINE_COLUMNS:,} spline columns. Lower k, or merge levels."
            )
    return smooths, notes


def _levels(term: SmoothTerm, batch: Batch) -> Sequence[str | None]:
    """As in mgcv, an ordered factor has no curve for its first level."""
    if term.by is None:
        return [None]
    by = batch[term.by.text]
    if isinstance(by, Columns) and len(by.arrays) > 1:
        raise AblineError(f"In {term.call.text}: by must be one column, not {len(by.arrays)}.")
    if not isinstance(by, Labels):
        return [None]
    return by.levels[batch.design.factor(term.by.text).contrast == "poly" :]


def _lone(value: np.ndarray | Columns) -> np.ndarray:
    return rounded(value.arrays[0]) if isinstance(value, Columns) else value


def _remainder(node: Node, found: list[Call]) -> Node | None:
    """What is left of a sum without the smooths that it adds, which go into `found`."""
    if isinstance(node, Call) and node.function == "s":
        found.append(node)
        return None
    if isinstance(node, Group):
        return None if (inner := _remainder(node.inner, found)) is None else Group(inner)
    if not isinstance(node, Chain) or node.operators[0] not in "+-":
        return node
    steps = [("+", node.operands[0]), *node.steps()]
    left = [(sign, _remainder(part, found) if sign == "+" else part) for sign, part in steps]
    kept = [(sign, part) for sign, part in left if part is not None]
    if not kept:
        return None
    operands, signs = [part for _, part in kept], tuple(sign for sign, _ in kept[1:])
    if kept[0][0] == "-":
        operands[0] = Unary("-", operands[0])
    return Chain(tuple(operands), signs) if signs else operands[0]


def _misplaced(call: Call) -> AblineError:
    if call.function in SURFACES:
        return AblineError(f"{call.text} is a surface, but gam fits curves of one variable: s(x) + s(z).")
    return AblineError(
        f"{call.text} must be added to the model as a term of its own. For a curve that depends on another "
        "variable, write s(x, by = g)."
    )


def _read(call: Call) -> SmoothTerm:
    def s(
        x: Node,
        *,
        k: Node | None = None,
        bs: Node | None = None,
        by: Node | None = None,
        fx: Node | None = None,
    ) -> SmoothTerm:
        if bs is not None and _constant(bs) != "cr":
            raise Misuse('the only basis is bs = "cr", the cubic regression spline')
        size = None if k is None else whole_number(_constant(k), "k", 3, MOST_KNOTS)
        by = by if by is None or isinstance(by, Name | Call) else Call("I", (by,), (None,))
        return SmoothTerm(call, x, size, fx is not None and flag(_constant(fx), "fx"), by)

    try:
        arguments, options = split_arguments(call, list(call.arguments))
        if len(arguments) > 1:
            raise Misuse("a smooth takes one variable, and its options by name, as in s(x, k = 5) + s(z)")
        bound = bind(s, arguments, options)
        return s(*bound.args, **bound.kwargs)
    except Misuse as problem:
        raise misused(call, problem) from None


def _constant(node: Node) -> Value:
    if isinstance(node, Literal):
        return node.value
    return FALLBACKS.get(node.name) if isinstance(node, Name) else None
