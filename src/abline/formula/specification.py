"""Specification: what a model asks of the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from abline.formula.syntax import Formula, Node


@dataclass(frozen=True)
class Specification:
    """A row is used only if it has everything named here.

    Attributes:
        weights: A column's name, an array or an expression, as are the values of `extras` and `groups`.
        frequency: The same for how many times each row occurred.
        contrasts: The coding of factors, by name.
        functions: The user's own functions.
        parts: Further right sides, each giving a matrix: `batch.matrix(name)`.
        extras: Further numeric variables by role, such as `"(time)"`: `batch[role]`.
        groups: Further variables that are read as factors, with any number of levels.
        response: With `any`, a factor or `cbind` on the left is passed on as Labels or Columns;
            with `optional`, there may be no left side.
        omit: Positions of rows to leave out.
        absorb: The absorbed effects, whose variables must be among `groups`.
    """

    formula: Formula
    weights: Any = None
    contrasts: Mapping[str, str] | None = None
    functions: Mapping[str, Callable[..., Any]] | None = None
    parts: Mapping[str, Node] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)
    groups: Mapping[str, Any] = field(default_factory=dict)
    response: Literal["numeric", "any", "optional"] = "numeric"
    omit: tuple[int, ...] = ()
    frequency: Any = None
    absorb: Node | None = None
