"""A model's variables and its full list of parameters, after lavaan's defaults for `sem`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from abline.models.sem.arithmetic import evaluate
from abline.models.sem.syntax import Relation, Syntax
from abline.results.errors import AblineError
from abline.results.wording import listing

MOST_VARIABLES, MOST_FREE = 300, 2_000


@dataclass(frozen=True, eq=False)
class Structure:
    """Variables are numbered with the observed ones first.

    Attributes:
        predictors: The observed variables that only predict.
        given: Those of them whose moments are taken from the sample, not estimated.
        rows: Every parameter. Those of `given` come last, with the value NaN.
    """

    syntax: Syntax
    observed: tuple[str, ...]
    latent: tuple[str, ...]
    predictors: tuple[str, ...]
    given: tuple[str, ...]
    rows: tuple[Relation, ...]
    has_means: bool

    @classmethod
    def of(cls, syntax: Syntax, std_lv: bool, fixed_x: bool, means: bool) -> Structure:
        roles = _Roles(syntax.relations)
        if len(roles.order) > MOST_VARIABLES:
            raise AblineError(f"The model has {len(roles.order):,} variables; the limit is {MOST_VARIABLES}.")
        rows = _with_scales([roles.in_order(row) for row in syntax.relations], std_lv)
        _require_distinct(rows)
        means = means or any(row.operator == "~1" for row in rows)
        taken = {(row.left, row.operator, row.right) for row in rows}
        rows += [
            row for row in roles.defaults(std_lv, means) if (row.left, row.operator, row.right) not in taken
        ]
        rows, moment = _with_shared_values(rows), np.nan if fixed_x else None
        rows += [Relation(a, "~~", b, moment) for a, b in combinations_with_replacement(roles.predictors, 2)]
        rows += [Relation(name, "~1", "", moment) for name in roles.predictors] * means
        if (free := sum(row.value is None for row in rows)) > MOST_FREE:
            raise AblineError(f"The model has {free:,} free parameters; the limit is {MOST_FREE:,}.")
        predictors = tuple(roles.predictors)
        found = cls(
            syntax,
            tuple(roles.observed),
            tuple(roles.latent),
            predictors,
            predictors * fixed_x,
            tuple(rows),
            means,
        )
        if clashes := found.labels.keys() & syntax.definitions.keys():
            raise AblineError(
                f"{listing(sorted(clashes))} is both a label and a defined parameter. Rename one."
            )
        found.defined(np.full(len(rows), np.nan))  # finds unknown labels before any data is read
        return found

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return (*self.observed, *self.latent)

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.variables)}

    @cached_property
    def free(self) -> np.ndarray:
        return np.array([row.value is None for row in self.rows])

    @cached_property
    def labels(self) -> dict[str, int]:
        """The first row with each label."""
        return {row.label: place for place, row in reversed(list(enumerate(self.rows))) if row.label}

    def indicators(self, latent: str) -> list[str]:
        return [row.right for row in self.rows if row.operator == "=~" and row.left == latent]

    def known(self, values: np.ndarray) -> dict[str, Any]:
        """The value of every label and defined parameter."""
        known = {label: values[place] for label, place in self.labels.items()}
        with np.errstate(all="ignore"):
            for name, node in self.syntax.definitions.items():
                known[name] = evaluate(node, known)
        return known

    def defined(self, values: np.ndarray) -> np.ndarray:
        known = self.known(values)
        return np.array([known[name] for name in self.syntax.definitions], dtype=values.dtype)


class _Roles:
    def __init__(self, rows: Sequence[Relation]) -> None:
        def named(operators: str, side: str) -> list[str]:
            return _distinct(getattr(row, side) for row in rows if row.operator in operators.split())

        self.rows, self.latent = rows, named("=~", "left")
        measures, outcomes, causes = named("=~", "right"), named("~", "left"), named("~", "right")
        mentioned = _distinct([*named("~~ ~1", "left"), *named("~~", "right")])
        everything = _distinct([*self.latent, *measures, *outcomes, *causes, *mentioned])
        self.order = {name: place for place, name in enumerate(everything)}
        self.observed = everything[len(self.latent) :]
        explained, passed_on = {*measures, *outcomes}, {*measures, *causes}
        modelled = {*explained, *self.latent, *mentioned}
        self.predictors = [name for name in causes if name not in modelled]
        self.sources = [name for name in self.latent if name not in explained]
        self.sinks = sorted((name for name in outcomes if name not in passed_on), key=self.order.__getitem__)

    def in_order(self, row: Relation) -> Relation:
        if row.operator in ("~", "=~") and row.left == row.right:
            raise AblineError(f"In {row.statement!r}: a variable cannot depend on itself.")
        swapped = row.operator == "~~" and self.order[row.left] > self.order[row.right]
        return replace(row, left=row.right, right=row.left) if swapped else row

    def defaults(self, std_lv: bool, means: bool) -> list[Relation]:
        loadings = [row for row in self.rows if row.operator == "=~"]
        widths, loads = Counter(row.left for row in loadings), Counter(row.right for row in loadings)
        # A lone indicator is its latent variable, without error.
        lone = {row.right for row in loadings if widths[row.left] == 1 and loads[row.right] == 1}
        own = [name for name in self.observed if name not in self.predictors]
        rows = [Relation(name, "~~", name, 0.0 if name in lone else None) for name in own]
        rows += [Relation(name, "~~", name, 1.0 if std_lv else None) for name in self.latent]
        rows += [
            Relation(a, "~~", b) for group in (self.sources, self.sinks) for a, b in combinations(group, 2)
        ]
        return rows + [Relation(name, "~1", "") for name in own] * means


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _with_scales(rows: Sequence[Relation], std_lv: bool) -> list[Relation]:
    """The first loading of each latent variable is 1, unless the model or `std_lv` says otherwise."""
    first = {row.left: row for row in reversed(rows) if row.operator == "=~"}
    return [
        replace(row, value=1.0)
        if not std_lv and row is first.get(row.left) and row.value is None and not row.freed
        else row
        for row in rows
    ]


def _with_shared_values(rows: Sequence[Relation]) -> list[Relation]:
    """Rows with one label are equal, so if one is fixed, all are. A label may be another row's name."""
    used, names = {row.label.replace(" ", "") for row in rows}, {row.name for row in rows}
    rows = [replace(row, label=row.label or row.name * (row.name in used)) for row in rows]
    rows = [
        replace(row, label=bare) if (bare := row.label.replace(" ", "")) in names else row for row in rows
    ]
    fixed: dict[str, float] = {}
    for row in rows:
        if "~" in row.label and row.label not in names:
            raise AblineError(
                f"{row.name} is set equal to {row.label!r}, which is not a parameter of the model."
            )
        if row.label and row.value is not None and fixed.setdefault(row.label, row.value) != row.value:
            raise AblineError(
                f"The label {row.label!r} makes parameters equal that are fixed at different values."
            )
    return [replace(row, value=fixed.get(row.label, row.value)) for row in rows]


def _require_distinct(rows: Sequence[Relation]) -> None:
    cells = Counter(
        (row.right, "~", row.left) if row.operator == "=~" else (row.left, row.operator, row.right)
        for row in rows
    )
    if repeated := ["".join(cell) for cell, times in cells.items() if times > 1]:
        raise AblineError(f"The model gives {listing(repeated)} more than once. Keep one statement of each.")
