"""Learning the levels of factors from all the rows, and refusing factors that cannot be meant."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.data.columns import Chunk, Labels, in_order
from abline.data.source import Source
from abline.formula.contrasts import is_integers
from abline.formula.evaluate import Evaluator, Scope
from abline.formula.factors import given, keeps_unused_levels
from abline.formula.syntax import Call, Name, Node
from abline.formula.terms import MOST_COLUMNS
from abline.formula.values import as_labels, label_of
from abline.results.errors import AblineError, suggestion
from abline.results.wording import listing

IDENTIFIER_LEVELS, IDENTIFIER_SHARE = 20, 0.95
MOST_GUESSED = 500
KEEPING_ORDER = ("relevel", "factor", "as.factor", "droplevels", "I")


@dataclass(frozen=True)
class LevelSurvey:
    """`predictors` are the variables that become columns, and so cannot have any number of levels."""

    source: Source
    scope: Scope
    head: Chunk
    predictors: Collection[str]

    def levels(self, nodes: Mapping[str, Node], samples: Mapping[str, Labels]) -> dict[str, tuple[str, ...]]:
        """Each factor's levels in R's order, from one pass. `samples` are their first rows."""
        scope, rows = self.scope, 0

        def survey(chunk: Chunk) -> tuple[int, dict[str, Any]]:
            evaluator = Evaluator(chunk, scope)
            return chunk.size, {key: _distinct(evaluator.column(node)) for key, node in nodes.items()}

        found: dict[str, dict[Any, None]] = {key: {} for key in nodes}
        previous: dict[str, Any] = {}
        for size, parts in self.source.map(survey, scope.columns(*nodes.values())):
            rows += size
            for key, part in parts.items():
                if key in self.predictors and samples[key].order != "declared":
                    _require_few(key, max(len(part), len(found[key])))
                if part is not previous.get(key):
                    found[key].update(dict.fromkeys(part))
                    previous[key] = part
        return {key: self._settled(key, nodes[key], samples[key], found[key], rows) for key in nodes}

    def of(self, node: Node, keep_unused: bool) -> tuple[str, ...]:
        """The levels that an expression has in R, where a factor may declare some that no row has."""
        sample = as_labels(Evaluator(self.head, self.scope).column(node))
        levels = replace(self, predictors=()).levels({node.text: node}, {node.text: sample})[node.text]
        if keep_unused and sample.order == "declared" and not sample.logical and keeps_unused_levels(node):
            return levels
        used = self._used(node)
        return tuple(level for level in levels if level in used)

    def guess(self, nodes: Mapping[str, Node], samples: Mapping[str, Labels]) -> dict[str, tuple[str, ...]]:
        """The levels of the first rows, where they are few and give a model at all; else `levels`."""
        if all(2 <= len(sample.levels) <= MOST_GUESSED for sample in samples.values()):
            with suppress(AblineError):  # the reference level may come later
                return {
                    key: self._reference_first(nodes[key], in_order(s.levels, s.order))
                    for key, s in samples.items()
                }
        return self.levels(nodes, samples)

    def _settled(
        self, key: str, node: Node, sample: Labels, found: Collection[Any], rows: int
    ) -> tuple[str, ...]:
        is_group = key not in self.predictors and isinstance(node, Name)
        if is_group and set(map(type, found)) == {int}:  # there may be very many, and they sort quickly
            return tuple(map(str, sorted(found)))
        levels = list(dict.fromkeys(map(str, found)))
        if key in self.predictors and (len(levels) > MOST_COLUMNS or _is_identifier(len(levels), rows)):
            used = self._used(node)  # a slice of a large table may declare far more levels than it uses
            levels = [level for level in levels if level in used]
            _require_few(key, len(levels), rows)
        return self._reference_first(node, in_order(levels, sample.order))

    def _used(self, node: Node) -> set[str]:
        scope = self.scope

        def used(chunk: Chunk) -> set[str]:
            labels = as_labels(Evaluator(chunk, scope).column(node))
            return {labels.levels[code] for code in np.flatnonzero(labels.counts()).tolist()}

        return self.source.reduce(used, lambda a, b: a | b, scope.columns(node))

    def _reference_first(self, node: Node, levels: tuple[str, ...]) -> tuple[str, ...]:
        if not isinstance(node, Call) or node.function not in KEEPING_ORDER:
            return levels
        roles = given(node, ("x", "ref"))
        if node.function != "relevel":
            return levels if len(roles) > 1 else self._reference_first(roles["x"], levels)
        levels = self._reference_first(roles["x"], levels)
        reference = Evaluator(self.head, self.scope).value(roles["ref"])
        name = label_of(reference)
        if isinstance(reference, float):
            name = _numbered_level(node, reference, self.of(roles["x"], keep_unused=True))
        if name not in levels:
            hint = suggestion(name, levels, "levels")
            raise AblineError(f"In {node.text}: there is no level {name!r}. {hint}")
        return (name, *(level for level in levels if level != name))


def _numbered_level(node: Call, number: float, levels: Sequence[str]) -> str:
    """R reads a number as a place among the levels. Where it also names another, either may be meant."""
    name = label_of(number)
    if not (number.is_integer() and 1 <= number <= len(levels)):
        return name
    placed = levels[int(number) - 1]
    if name in levels and name != placed:
        raise AblineError(
            f"In {node.text}: ref = {name} could mean the level {name!r} or, as in R, level number {name}, "
            f"which is {placed!r}. Write ref = {name!r} or ref = {placed!r}."
        )
    return placed


def require_usable_levels(key: str, levels: Sequence[str], rows: int) -> None:
    if len(levels) < 2:
        raise AblineError(
            f"The factor {key} has only one level in the usable rows ({listing(map(repr, levels))}), so it "
            "has no effect to estimate. Remove it from the formula."
        )
    _require_few(key, len(levels), rows)


def _distinct(value: Any) -> Sequence[Any]:
    """Integers stay numbers until the end, since a group's are met again in chunk after chunk."""
    if is_integers(value):
        return distinct_values(value.stored if value.absent is None else value.stored[~value.absent]).tolist()
    return as_labels(value).levels


def distinct_values(integers: np.ndarray) -> np.ndarray:
    """`np.unique`, by counting if they lie in a narrow range."""
    if not integers.size or int(integers.max()) - (least := int(integers.min())) > 4 * integers.size:
        return np.unique(integers)
    return np.flatnonzero(np.bincount(integers.astype(np.intp, copy=False) - least)) + least


def _is_identifier(levels: int, rows: float) -> bool:
    return levels >= max(IDENTIFIER_LEVELS, IDENTIFIER_SHARE * rows)


def _require_few(key: str, levels: int, rows: float = np.inf) -> None:
    if levels > MOST_COLUMNS or _is_identifier(levels, rows):
        size = f"{levels:,} levels in {rows:,} rows"
        if levels > MOST_COLUMNS:
            size = f"more levels than the limit of {MOST_COLUMNS:,} columns"
        raise AblineError(
            f"The factor {key} has {size}, so it looks like an identifier. Remove it (y ~ . - {key}), "
            "convert it if it is numbers held as text, or use it as a group in mixed."
        )
