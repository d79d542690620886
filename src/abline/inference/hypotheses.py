"""Reading linear hypotheses such as `2*height - sexM = 1` against a fit's coefficient names."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

import numpy as np

from abline.results.errors import AblineError, suggestion

NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
ENDS_A_NAME = "+-*/=)"
MOST_NESTING = 30


def read_hypotheses(texts: Sequence[str], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Contrasts and targets. `a = b = c` is two hypotheses, and a side alone is set to zero."""
    rows = np.array([row for text in texts for row in _Reader(text, names).equations()])
    return rows[:, :-1], -rows[:, -1]


class _Reader:
    """A linear form is a vector of a multiplier for each coefficient, and then a constant.

    Names may hold any sign (`I(x - 1)`, `age25-34`), so the longest name that fits is taken first.
    """

    def __init__(self, text: str, names: Sequence[str]) -> None:
        if not isinstance(text, str):
            raise AblineError(f"A hypothesis is text such as 'height = 1', not {type(text).__name__}.")
        self.text, self.rest, self.names = text, text.strip(), names
        spellings = [(f"`{name}`", place) for place, name in enumerate(names)]
        spellings += [(name.replace(" ", ""), place) for place, name in enumerate(names)]
        self.spellings = dict([*spellings, *((name, place) for place, name in enumerate(names))])

    def equations(self) -> list[np.ndarray]:
        sides = [self.sum(0)]
        while self.take("==") or self.take("="):
            sides.append(self.sum(0))
        if self.rest:
            self.fail(f"cannot read {self.rest[:40]!r}")
        rows = sides if len(sides) == 1 else [a - b for a, b in pairwise(sides)]
        if not all(row[:-1].any() and np.isfinite(row).all() for row in rows):
            self.fail("each equation needs a coefficient, and finite numbers")
        return rows

    def take(self, sign: str) -> bool:
        found = self.rest.startswith(sign)
        self.rest = self.rest.removeprefix(sign).lstrip()
        return found

    def sum(self, depth: int) -> np.ndarray:
        form = self.product(depth)
        while (sign := self.rest[:1]) in ("+", "-") and self.take(sign):
            form = form + self.product(depth) * (1 if sign == "+" else -1)
        return form

    def product(self, depth: int) -> np.ndarray:
        form = self.factor(depth)
        while self.rest and self.rest[0] not in "+-=)":
            dividing = self.take("/")
            if not dividing and not self.take("*") and form[:-1].any():
                self.fail(f"expected +, - or = before {self.rest[:40]!r}")
            other = self.factor(depth)
            if other[:-1].any() and (dividing or form[:-1].any()):
                self.fail("it is not linear in the coefficients")
            if dividing and not other[-1]:
                self.fail("it divides by zero")
            with np.errstate(all="ignore"):
                form = (
                    form / other[-1]
                    if dividing
                    else other * form[-1]
                    if other[:-1].any()
                    else form * other[-1]
                )
        return form

    def factor(self, depth: int) -> np.ndarray:
        if depth > MOST_NESTING:
            self.fail(f"it is nested more than {MOST_NESTING} deep")
        form = np.zeros(len(self.names) + 1)
        fitting = [
            s
            for s in self.spellings
            if self.rest.startswith(s) and self.rest[len(s) :].lstrip()[:1] in ENDS_A_NAME
        ]
        if fitting:
            name = max(fitting, key=len)
            self.take(name)
            form[self.spellings[name]] = 1.0
        elif match := NUMBER.match(self.rest):
            self.take(match[0])
            form[-1] = float(match[0])
        elif (sign := self.rest[:1]) in ("+", "-") and self.take(sign):
            form = self.factor(depth + 1) * (1 if sign == "+" else -1)
        elif self.take("("):
            form = self.sum(depth + 1)
            if not self.take(")"):
                self.fail("a parenthesis is not closed")
        else:
            word = re.split(r"\s*[-+*/=]", self.rest)[0]
            if not word:
                self.fail("a coefficient or a number is missing")
            raise AblineError(
                f"The fit has no coefficient {word!r}. {suggestion(word, self.names, 'coefficients')}"
            )
        return form

    def fail(self, problem: str) -> NoReturn:
        raise AblineError(f"In the hypothesis {self.text[:200]!r}: {problem}.")
