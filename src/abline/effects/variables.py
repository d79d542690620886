"""The columns of the data as a model uses them: numbers with a range, or factors with levels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from abline.data.columns import Column, Labels, Numbers, concatenate, in_order
from abline.data.convert import to_column
from abline.effects.rows import DataRows, gather
from abline.formula import times
from abline.formula.contrasts import Factor
from abline.formula.design import Design
from abline.formula.sample import Sample
from abline.formula.syntax import Call, Chain, Name, Node
from abline.formula.values import as_labels
from abline.results.errors import AblineError, suggestion
from abline.results.wording import number

MOST_LEVELS = 500
IN_STEPS = {"<", "<=", ">", ">=", "==", "!=", "%in%", "%/%", "floor", "ceiling", "trunc", "round", "sign"}


@dataclass(frozen=True)
class Moments:
    """Of a numeric column, by the rows' weights. `least` is the smallest size but for zero."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    least: float = math.inf
    whole: bool = True
    two_valued: bool = True

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Moments:
        if (missing := np.isnan(values)).any():
            values, weights = values[~missing], weights[~missing]
        if not (total := weights.sum()):
            return cls()
        mean, low, high = weights @ values / total, values.min(), values.max()
        least = np.abs(values).min(initial=math.inf, where=values != 0)
        whole, two_valued = (values == np.rint(values)).all(), ((values == low) | (values == high)).all()
        return cls(total, mean, weights @ np.square(values - mean), low, high, least, whole, two_valued)

    def merge(self, other: Moments) -> Moments:
        if not self.weight or not other.weight:
            return self if self.weight else other
        total, gap = self.weight + other.weight, other.mean - self.mean
        return Moments(
            total,
            self.mean + gap * other.weight / total,
            self.squares + other.squares + gap**2 * self.weight * other.weight / total,
            min(self.low, other.low),
            max(self.high, other.high),
            min(self.least, other.least),
            self.whole and other.whole,
            self.two_valued and other.two_valued and len({self.low, self.high, other.low, other.high}) <= 2,
        )

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / self.weight) if self.weight else 0.0


class Levels(Mapping[str, Column]):
    """A single value of a column for each label. They are held as one column, since they may be many."""

    def __init__(self, labels: Sequence[str], column: Column) -> None:
        self.places, self.column = {label: place for place, label in enumerate(labels)}, column

    @classmethod
    def of(cls, values: Mapping[str, Column]) -> Levels:
        return values if isinstance(values, Levels) else cls(list(values), concatenate(list(values.values())))

    def __getitem__(self, label: str) -> Column:
        return self.column[self.places[label] : self.places[label] + 1]

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def picked(self, labels: Iterable[str]) -> Levels:
        """Those of these labels that it has, in their order."""
        own = [label for label in labels if label in self.places]
        return Levels(own, self.column[np.array([self.places[label] for label in own], dtype=np.intp)])

    def merge(self, other: Levels) -> Levels:
        new = other.picked(label for label in other if label not in self.places)
        return Levels([*self, *new], concatenate([self.column, new.column])) if new else self


@dataclass(frozen=True)
class Variable:
    """A column of the data.

    Attributes:
        levels: A value of the column for each level, in order. None for a number.
        moments: None for text.
        like: An empty column of its type.
        seen_as: The expression, such as cut(x, 3), whose levels these are, if they are not the column's own.
    """

    name: str
    like: Column
    levels: Levels | None
    moments: Moments | None
    seen_as: str = ""

    @property
    def spread(self) -> Moments:
        assert self.moments is not None
        return self.moments

    def numbers(self, values: Sequence[float] | np.ndarray) -> Numbers:
        """These values, in the column's own unit."""
        assert isinstance(self.like, Numbers)
        return replace(self.like, stored=np.asarray(values, dtype=float), absent=None)

    def at(self, values: Sequence[float] | np.ndarray) -> Levels:
        column = self.numbers(list(dict.fromkeys(values)))
        return Levels([column.show(k) for k in range(len(column))], column)

    def in_two(self, only_zero_and_one: bool) -> Variable:
        """As a factor, if it is a number with two values."""
        found = self.moments
        if self.levels is not None or found is None or not found.two_valued or found.low == found.high:
            return self
        if only_zero_and_one and (found.low, found.high) != (0, 1):
            return self
        return replace(self, levels=self.at([found.low, found.high]))

    def read(self, given: object, design: Design) -> Mapping[str, Column]:
        """The value or values that a user gave for it, by their labels."""
        several = np.ndim(np.asarray(given, dtype=object)) > 0
        values = list(given) if several else [given]  # type: ignore[call-overload]
        if not 0 < len(values) <= MOST_LEVELS:
            raise AblineError(f"at needs from 1 to {MOST_LEVELS} values of {self.name}, not {len(values):,}.")
        column = to_column(values, self.name)
        if column.missing.any() or (isinstance(column, Numbers) and np.isinf(column.values).any()):
            raise AblineError(f"at gives {self.name} a missing or infinite value.")
        if isinstance(self.like, Labels) and self.seen_as:
            return Levels([column.show(k) for k in range(len(column))], column)
        if isinstance(self.like, Labels):
            return dict(self.level(column.show(k)) for k in range(len(column)))
        if unit := design.scope.units.get(self.name):
            column = times.as_learned(column, unit) if times.unit_of(column) != unit else column  # type: ignore[assignment]
        elif isinstance(column, Labels) and column.logical:
            column = Numbers(column.codes)
        elif isinstance(column, Labels):
            with suppress(ValueError):  # the command line gives numbers as text
                return self.read([float(str(value)) for value in values], design)
        if not isinstance(column, Numbers):
            raise AblineError(f"{self.name} is a number, but at gives it {column.show(0)!r}.")
        return self.at(column.values)

    def short(self, values: Mapping[str, Column]) -> str:
        """The first of some values, for a sentence."""
        label, column = next(iter(values.items()))
        plain = self.levels is None and isinstance(column, Numbers) and column.unit == "number"
        return number(column.values[0], 5) if plain else label  # type: ignore[union-attr]

    def brief(self, label: str) -> str:
        """One of its levels, for a sentence."""
        return label if self.seen_as else replace(self, levels=None).short(dict([self.level(label)]))

    def level(self, label: str) -> tuple[str, Column]:
        levels: Mapping[str, Column] = self.levels or {}
        if isinstance(self.like, Labels) and self.like.logical:
            label = {"0": "FALSE", "1": "TRUE"}.get(label, label.upper())
        if label not in levels:
            raise AblineError(f"{self.name} has no level {label!r}. {suggestion(label, levels, 'levels')}")
        return label, levels[label]


def uses_of(design: Design, name: str) -> list[str]:
    """The design's variables that read a column."""
    return [key for key in design.variables if name in design.columns_of(key)]


def survey(samples: Sequence[Sample], needs: Design, names: Sequence[str]) -> dict[str, Variable]:
    """What these columns are in the fitted rows of some samples, in one pass over each."""
    makers = {name: _factor_made_of(needs, name) for name in names}
    read = list(dict.fromkeys([*names, *needs.columns]))

    def one(rows: DataRows) -> dict[str, Variable]:
        return {name: _seen(name, rows, needs, makers[name]) for name in names}

    def merge(a: dict[str, Variable], b: dict[str, Variable]) -> dict[str, Variable]:
        return {name: _merged(a[name], b[name]) for name in names}

    found = gather(samples[0], read, one, merge)
    for sample in samples[1:]:
        found = merge(found, gather(sample, read, one, merge))
    return {name: _ordered(own, needs, makers[name]) for name, own in found.items()}


def distinct(samples: Sequence[Sample], name: str, option: str) -> list[str]:
    """The labels of a column's values in the fitted rows, in order."""

    def checked(labels: Labels) -> Labels:
        if np.count_nonzero(labels.counts()) > MOST_LEVELS:
            raise AblineError(
                f"{option} allows {MOST_LEVELS} levels, but {name} has more. Group its values, or give some "
                "of them in at=."
            )
        return labels[np.unique(labels.codes, return_index=True)[1]]

    def merge(a: Labels, b: Labels) -> Labels:
        return checked(concatenate([a, b]).as_labels())

    found = [gather(s, [name], lambda rows: checked(rows.columns[name].as_labels()), merge) for s in samples]
    return list(concatenate(found).as_labels().tidied().levels)


def _factor_made_of(design: Design, name: str) -> str | None:
    """The one factor through which the model sees this column, such as factor(x), cut(x) or relevel(g)."""
    uses = uses_of(design, name)
    if len(uses) != 1 or design.columns_of(uses[0]) != [name]:
        return None
    kind = design.kinds[uses[0]]
    single = isinstance(kind, Factor) or len(kind.suffixes) == 1
    return uses[0] if single and is_flat(design, uses[0], name) else None


def is_flat(design: Design, key: str, name: str) -> bool:
    """Whether a variable moves only in steps as a column does."""

    def flat(node: Node) -> bool:
        if isinstance(node, Name):
            return node.name != name
        return makes_steps(node) or all(map(flat, node.children))

    return isinstance(design.kinds.get(key), Factor) or flat(design.variables[key])


def makes_steps(node: Node) -> bool:
    if isinstance(node, Chain):
        return node.operators[-1] in IN_STEPS
    return isinstance(node, Call) and node.function in IN_STEPS


def _seen(name: str, rows: DataRows, design: Design, maker: str | None) -> Variable:
    column, labels = rows.columns[name], None
    if maker:
        alone = replace(design, variables={maker: design.variables[maker]}, absorbed=None)
        labels = as_labels(alone.apply(rows.chunk)[0][maker])
    elif isinstance(column, Labels) or _only_in_factors(design, name):
        labels = column.as_labels()
    levels = None
    if labels is not None:
        last = np.full(len(labels.levels) + 1, -1)
        last[labels.codes] = np.arange(len(labels))
        present = np.flatnonzero(last[:-1] >= 0)
        levels = Levels([labels.levels[k] for k in present.tolist()], column[last[present]])
    moments = Moments.of(column.values, rows.weights) if isinstance(column, Numbers) else None
    return _within_bounds(
        Variable(name, column[np.arange(0)], levels, moments),
        not isinstance(design.kinds.get(maker or ""), Factor),
    )


def _only_in_factors(design: Design, name: str) -> bool:
    uses = uses_of(design, name)
    return bool(uses) and all(isinstance(design.kinds.get(key), Factor) for key in uses)


def _merged(a: Variable, b: Variable) -> Variable:
    levels = None if a.levels is None or b.levels is None else a.levels.merge(b.levels)
    return Variable(a.name, a.like, levels, a.moments and a.moments.merge(b.spread))


def _within_bounds(variable: Variable, by_value: bool) -> Variable:
    """A number with very many values stays a number, though it acts only through factors."""
    many = by_value and variable.moments is not None and len(variable.levels or ()) > MOST_LEVELS
    return replace(variable, levels=None) if many else variable


def _ordered(variable: Variable, design: Design, maker: str | None) -> Variable:
    levels, like = variable.levels, variable.like
    if levels is None:
        return variable
    order: Sequence[str]
    if maker:
        kind = design.kinds[maker]
        order = kind.levels if isinstance(kind, Factor) else in_order(list(levels), "numeric")
        if any(levels[label].show(0) != label for label in islice(levels, MOST_LEVELS)):
            variable = replace(variable, seen_as=design.variables[maker].text)
    elif isinstance(like, Numbers):
        order = sorted(levels, key=lambda label: levels[label].values[0])  # type: ignore[union-attr]
    else:
        order = like.levels if like.order == "declared" else in_order(list(levels), like.order)
    return replace(variable, levels=levels.picked(order))
