"""Any expression of the coefficients, with its standard error by the delta method."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy import special

from abline.effects.charts import intervals
from abline.effects.quantities import covariance_notes
from abline.formula.parser import parse_expression
from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary
from abline.models.fit import Fit
from abline.numerics import tails
from abline.results.chart import Chart
from abline.results.document import Document, Text, remarks
from abline.results.errors import AblineError, require_fraction, suggestion, warn
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import number

Dual = tuple[Any, np.ndarray]  # a value, and its gradient

# Each function, and its derivative.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, lambda x: 1 / x),
    "log2": (np.log2, lambda x: 1 / (x * math.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * math.log(10))),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "abs": (np.abs, lambda x: x / np.abs(x)),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: 1 / np.cos(x) ** 2),
    "atan": (np.arctan, lambda x: 1 / (1 + x**2)),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "plogis": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "qlogis": (special.logit, lambda x: 1 / (x * (1 - x))),
    "pnorm": (special.ndtr, lambda x: np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)),
    "qnorm": (special.ndtri, lambda x: np.exp(special.ndtri(x) ** 2 / 2) * math.sqrt(2 * math.pi)),
}


@dataclass(frozen=True, repr=False)
class Estimate(Test):
    """An expression of the coefficients, which is its `method`, and the test that it is zero."""

    std_error: float = math.nan

    def document(self) -> Document:
        estimate, low, high = (number(self.main_table()[k][0]) for k in ("estimate", "conf_low", "conf_high"))
        lines = [f"Estimate: {estimate}"]
        if not math.isnan(self.std_error):
            lines[0] += f",  standard error: {number(self.std_error)}"
            lines += [f"{100 * self.level:g}% interval: {low} to {high}", f"Against zero: {self.describe()}"]
        return Document(self.method, [Text("\n".join(lines)), *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        names = ("estimate", "std_error", "df", "statistic", "p_value", "conf_low", "conf_high")
        cells = {"term": self.method} | {name: getattr(self, name) for name in names}
        return Table({name: [value] for name, value in cells.items() if value is not None})

    def chart(self) -> Chart:
        table = self.main_table()
        return intervals({name: table[name] for name in table}, ["term"], "", self.level)


def estimate(fit: Fit, expression: str, level: float) -> Estimate:
    require_fraction("level", level)
    if not isinstance(expression, str):
        raise AblineError(f"An expression is text such as 'a / b', not {type(expression).__name__}.")
    reader = _Reader(expression, fit.estimates.names)
    node = parse_expression(expression)
    used = list(dict.fromkeys(reader.coefficients(node)))
    if not used:
        reader.fail("it has no coefficient")
    estimates, picks, targets = fit.estimates.hypotheses([f"`{name}`" for name in used])
    needed = picks.any(axis=0)
    values = picks[:, needed] @ estimates.values[needed] - targets
    with np.errstate(all="ignore"):
        known = dict(zip(used, zip(values, np.eye(len(used)), strict=True), strict=True))
        value, slopes = replace(reader, known=known).dual(node)
        gradient = slopes @ picks
        se = np.hypot.reduce(gradient[needed] @ estimates.spread[needed], initial=0.0)
        se = se if np.isfinite(value) and np.isfinite(se) and gradient.any() else np.float64(np.nan)
        df = math.inf if np.isnan(se) else estimates.denominator_df(gradient[None])
        statistic, half_width = value / se, tails.critical(level, df) * se
    doubts = [] if np.isfinite(value) else [f"{expression} has no finite value at the estimates."]
    doubts += replace(reader, known=known).doubts(node, picks[:, needed] @ estimates.spread[needed], level)
    warn(*doubts)
    return Estimate(
        expression,
        float(statistic),
        float(tails.two_sided(statistic, df)),
        None if math.isinf(df) else df,
        "z" if math.isinf(df) else "t",
        float(value),
        float(value - half_width),
        float(value + half_width),
        level,
        notes=covariance_notes(fit),
        warnings=[*doubts, *fit.warnings],
        std_error=float(se),
    )


@dataclass(frozen=True)
class _Reader:
    """A part that spells a coefficient, such as (Intercept), log(x) or a:b, is that coefficient."""

    text: str
    names: Sequence[str]
    known: Mapping[str, Dual] | None = None

    def spelt(self, node: Node) -> str | None:
        if isinstance(node, Literal):
            return None
        if isinstance(node, Name):
            if node.name in self.names:
                return node.name
            return {"Intercept": "(Intercept)", "pi": None}.get(node.name, node.name)
        return node.text if node.text in self.names else None

    def coefficients(self, node: Node) -> list[str]:
        if name := self.spelt(node):
            return [name]
        unknown_call = isinstance(node, Call) and node.function not in FUNCTIONS
        if unknown_call or (isinstance(node, Chain) and ":" in node.operators):
            hint = suggestion(node.text, self.names, "coefficients")
            self.fail(f"{node.text[:200]} is neither a coefficient nor a known function. {hint}".rstrip("."))
        return [name for child in node.children for name in self.coefficients(child)]

    def dual(self, node: Node) -> Dual:
        known = self.known or {}
        if name := self.spelt(node):
            return known[name]
        match node:
            case Name():
                return np.float64(math.pi), np.zeros(len(known))
            case Literal(float() as constant):
                return np.float64(constant), np.zeros(len(known))
            case Group(inner) | Unary("+", inner):
                return self.dual(inner)
            case Unary("-", inner):
                value, slopes = self.dual(inner)
                return -value, -slopes
            case Call(function, (inner,)):
                value, slopes = self.dual(inner)
                return FUNCTIONS[function][0](value), FUNCTIONS[function][1](value) * slopes
            case Chain() if set(node.operators) <= set("+-*/^"):
                result = self.dual(node.operands[0])
                for sign, operand in node.steps():
                    result = _combined(sign, *result, *self.dual(operand))
                return result
        return self.fail(f"{node.text[:200]} is not arithmetic, or a function of one argument")

    def doubts(self, node: Node, spread: np.ndarray, level: float) -> list[str]:
        """A ratio's interval is unbounded if that of its divisor holds zero, as Fieller showed."""
        if self.spelt(node):
            return []
        found = [doubt for child in node.children for doubt in self.doubts(child, spread, level)]
        for sign, divisor in node.steps() if isinstance(node, Chain) else ():
            with np.errstate(all="ignore"):
                value, slopes = self.dual(divisor)
            if sign == "/" and abs(value) < tails.critical(level, np.inf) * np.linalg.norm(slopes @ spread):
                found.append(
                    f"The divisor {divisor.text} cannot be told from zero, so the ratio could be of any "
                    "size, and its interval is too short."
                )
        return found

    def fail(self, problem: str) -> NoReturn:
        raise AblineError(f"In {self.text[:200]!r}: {problem}{'' if problem.endswith('?') else '.'}")


def _combined(sign: str, a: Any, da: np.ndarray, b: Any, db: np.ndarray) -> Dual:
    match sign:
        case "+":
            return a + b, da + db
        case "-":
            return a - b, da - db
        case "*":
            return a * b, b * da + a * db
        case "/":
            return a / b, (da - a / b * db) / b
    return a**b, b * a ** (b - 1) * da + (a**b * np.log(a) * db if db.any() else 0.0)
