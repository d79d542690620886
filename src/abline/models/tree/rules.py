"""A tree's splits as conditions that people can read: an outline, and a rule for each leaf."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abline.numerics.cart import Nodes
from abline.results.wording import listing


@dataclass(frozen=True)
class Condition:
    """What leads into a node. A later one with the same `variable` and `bound` makes it idle."""

    variable: str
    bound: Literal["upper", "lower", "levels"]
    text: str


def level_conditions(
    name: str, low: Sequence[str], high: Sequence[str], most: int
) -> tuple[Condition, Condition]:
    left, right = (f"{name} is {listing(side, most=most, last='or')}" for side in (low, high))
    return Condition(name, "levels", left), Condition(name, "levels", right)


def short_cut(below: float, above: float, digits: int = 1) -> str:
    """The middle of two values, to the fewest digits from `digits` that keep it strictly between them."""
    rounded = (float(f"{below / 2 + above / 2:.{n}g}") for n in itertools.count(digits))
    inside = next((value for value in itertools.islice(rounded, 17) if below < value < above), None)
    return repr(float(above)) if inside is None else repr(inside).removesuffix(".0")


def _rule(path: Sequence[Condition]) -> str:
    """The conditions that bind, with those of one variable together."""
    binding: dict[str, dict[str, str]] = {}
    for condition in path:
        binding.setdefault(condition.variable, {})[condition.bound] = condition.text
    return "; ".join(own[bound] for own in binding.values() for bound in sorted(own)) or "all rows"


@dataclass(frozen=True, eq=False)
class Rules:
    """
    Attributes:
        conditions: One for each node, and None for the root.
        origin: Each node's number in the whole tree, of which this may be the top.
    """

    nodes: Nodes
    conditions: Sequence[Condition | None]
    origin: np.ndarray

    @classmethod
    def of(cls, nodes: Nodes, conditions_of: Callable[[int], tuple[Condition, Condition]]) -> Rules:
        conditions: list[Condition | None] = [None] * len(nodes)
        for node in nodes.splits.tolist():
            conditions[nodes.left[node] : nodes.left[node] + 2] = conditions_of(node)
        return cls(nodes, conditions, np.arange(len(nodes)))

    def top(self, leaves: int) -> Rules:
        """With at most so many leaves: the splits that pruning would undo last."""
        nodes = self.nodes
        splits = np.argsort(-nodes.complexities(), kind="stable")[: min(leaves - 1, len(nodes.splits))]
        kept = np.sort(np.r_[0, nodes.left[splits], nodes.left[splits] + 1])
        conditions = [self.conditions[node] for node in kept]
        return Rules(nodes.pruned(np.isin(np.arange(len(nodes)), splits)), conditions, self.origin[kept])

    def walk(
        self, node: int = 0, path: tuple[Condition, ...] = ()
    ) -> Iterator[tuple[int, Sequence[Condition]]]:
        """Each node, depth first, with the conditions that lead to it."""
        if condition := self.conditions[node]:
            path = (*path, condition)
        yield node, path
        if (left := int(self.nodes.left[node])) >= 0:
            yield from self.walk(left, path)
            yield from self.walk(left + 1, path)

    def condition(self, node: int) -> str:
        own = self.conditions[node]
        return own.text if own else "all rows"

    @property
    def variables(self) -> list[str]:
        """Those that it splits on, the first split first."""
        return list(dict.fromkeys(path[-1].variable for _, path in self.walk() if path))

    def leaves(self) -> tuple[np.ndarray, list[str]]:
        """The leaves from left to right, and the rule of each."""
        paths = {node: path for node, path in self.walk() if self.nodes.left[node] < 0}
        return np.array(list(paths)), [_rule(path) for path in paths.values()]

    def outline(self, describe: Callable[[int], str]) -> str:
        """A line a node, indented by its depth."""
        return "\n".join(
            f"{'    ' * len(path)}{self.condition(node)}: {describe(node)}" for node, path in self.walk()
        )
