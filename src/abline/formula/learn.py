"""Learning a Design from all the rows: what each variable is, its levels, centres and knots."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from abline.data.columns import Chunk, Labels, Numbers, in_order
from abline.data.convert import to_column
from abline.data.source import Source
from abline.formula import stateful
from abline.formula.contrasts import CONTRASTS, Factor
from abline.formula.design import MAIN, RESPONSE, WEIGHTS, Design, rows_wanted
from abline.formula.evaluate import (
    FALLBACKS,
    Evaluator,
    Scope,
    bind,
    misused,
    require_known_functions,
    split_arguments,
    subject_of,
)
from abline.formula.layout import Layout, Numeric
from abline.formula.monomials import monomials_of
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Name, Node, names_in
from abline.formula.terms import MOST_COLUMNS, Terms, expand
from abline.formula.values import Columns, Misuse, Value, as_floats, as_labels, label_of
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError, require_choice, suggestion
from abline.results.wording import listing

IDENTIFIER_LEVELS, IDENTIFIER_SHARE = 20, 0.95


class Learner:
    """Reads only the columns that each step needs, so a model of plain numbers costs no pass at all."""

    def __init__(self, specification: Specification, source: Source) -> None:
        self.specification, formula = specification, specification.formula
        if formula.response is None and specification.response != "optional":
            raise AblineError(f"The formula {formula} has no response. Write it as response ~ predictors.")
        left = {RESPONSE: formula.response} if formula.response else {}
        taken = set(names_in(*left.values()))
        others = [name for name in source.names if name not in taken and name not in source.added]
        self.parts = {
            name: expand(node, others) for name, node in {MAIN: formula.right, **specification.parts}.items()
        }
        self.offsets = {f"offset({node.text})": node for node in self.parts[MAIN].offsets}
        weights = {} if specification.weights is None else {WEIGHTS: specification.weights}
        self.source, roles = as_expressions(
            source, {**weights, **specification.extras, **specification.groups}
        )
        mentioned = {text: node for terms in self.parts.values() for text, node in terms.variables.items()}
        self.variables = left | mentioned | self.offsets | roles
        self.predictors = {text for terms in self.parts.values() for term in terms.terms for text in term}
        self.idle = mentioned.keys() - self.predictors
        self.scope = self._scope()
        self.head = self.source.head(self._columns(*self.variables.values()))

    def design(self) -> Design:
        """With every level that the factors have, whether or not its rows turn out to be usable."""
        for node in self.variables.values():
            for call in node.walk():
                if isinstance(call, Call):
                    self._learn_call(call)
        evaluator = Evaluator(self.head, self.scope)
        samples = {
            key: evaluator.column(node) for key, node in self.variables.items() if key not in self.idle
        }
        self._check_roles(samples)
        factors = {key: as_labels(value) for key, value in samples.items() if self._is_factor(key, value)}
        kinds: dict[str, Factor | Numeric] = dict(self._factors(factors))
        for key in samples.keys() - factors.keys():
            value = samples[key]
            suffixes = value.suffixes if isinstance(value, Columns) else [""]
            kinds[key] = Numeric(suffixes, monomials_of(self.variables[key], len(suffixes), self.head))
        return self.with_kinds(kinds)

    def with_kinds(self, kinds: Mapping[str, Factor | Numeric]) -> Design:
        layouts = {name: Layout.of(terms, kinds) for name, terms in self.parts.items()}
        return Design(
            self.specification.formula,
            self.variables,
            kinds,
            layouts,
            tuple(self.offsets),
            self.scope,
            self.specification.omit,
        )

    def _scope(self) -> Scope:
        functions = dict(self.specification.functions or {})
        for node in self.variables.values():
            require_known_functions(node, functions)
        known, lone = set(self.source.names), {n.name for n in self.variables.values() if isinstance(n, Name)}
        unknown = [name for name in names_in(*self.variables.values()) if name not in known]
        constants = {name: FALLBACKS[name] for name in unknown if name in FALLBACKS and name not in lone}
        self.source.require(name for name in unknown if name not in constants)
        return Scope(functions, {}, constants)

    def _columns(self, *nodes: Node) -> list[str]:
        return [name for name in names_in(*nodes) if name not in self.scope.constants]

    def _learn_call(self, call: Call) -> None:
        if call.function in self.scope.functions:
            self._require_row_wise(call)
        elif call.function in stateful.LEARNERS and call.text not in self.scope.rules:
            try:
                observed = stateful.Observed(self._finite_values(subject_of(call)))
                options = [self._option(node) for node in call.arguments[1:]]
                arguments, named = split_arguments(call, [observed, *options])
                named.pop("na_rm", None)
                bound = bind(stateful.LEARNERS[call.function], arguments, named)
                rule = stateful.LEARNERS[call.function](*bound.args, **bound.kwargs)
            except Misuse as problem:
                raise misused(call, problem) from None
            self.scope = replace(self.scope, rules={**self.scope.rules, call.text: rule})

    def _option(self, node: Node) -> Value:
        if isinstance(node, Name) and isinstance(FALLBACKS.get(node.name), bool):
            return FALLBACKS[node.name]
        with np.errstate(all="ignore"):
            value = Evaluator(self.head, self.scope).value(node)
        if not (value is None or isinstance(value, float | str | bool | tuple)):
            raise Misuse(f"it takes one column, and then constants, but {node.text} is a column too")
        return value

    def _finite_values(self, node: Node) -> Callable[[Callable[[np.ndarray], Any]], Iterable[Any]]:
        """As in R, rows that lack some other variable still count; rows of zero weight do not."""
        scope, weights, omit = self.scope, self.variables.get(WEIGHTS), self.specification.omit
        columns = self._columns(node, *([weights] if weights else []))
        as_floats(Evaluator(self.head, scope).column(node))

        def values(chunk: Chunk) -> np.ndarray:
            evaluator = Evaluator(chunk, scope)
            x = as_floats(evaluator.column(node))
            weighed = as_floats(evaluator.column(weights)) != 0 if weights else True
            return x[np.isfinite(x) & weighed & rows_wanted(omit, chunk)]

        return lambda function: self.source.map(lambda chunk: function(values(chunk)), columns)

    def _require_row_wise(self, call: Call) -> None:
        """A function that looks at other rows would give results that depend on the chunks."""

        def outcome(chunk: Chunk) -> np.ndarray:
            value = Evaluator(chunk, self.scope).column(call)
            if isinstance(value, Labels):
                return np.array([hash(text) for text in value.texts()], dtype=float)[None]
            return np.array(
                [rounded(a) for a in value.arrays] if isinstance(value, Columns) else [as_floats(value)]
            )

        middle = self.head.size // 2
        if middle:
            halves = np.hstack([outcome(self.head[:middle]), outcome(self.head[middle:])])
            if not np.allclose(outcome(self.head), halves, rtol=1e-10, atol=0, equal_nan=True):
                raise AblineError(
                    f"The value of {call.text} in a row depends on other rows, so it could not be repeated "
                    "on "
                    "new data. Make it a column first, or use scale(), mean(), sd() or median() in the "
                    "formula."
                )

    def _is_factor(self, key: str, value: Value) -> bool:
        if key in self.specification.groups:
            return True
        may_be = key in self.predictors or (key == RESPONSE and self.specification.response == "any")
        return may_be and isinstance(value, Labels)

    def _check_roles(self, samples: Mapping[str, Value]) -> None:
        for key, value in samples.items():
            text = self.variables[key].text
            if key in self.predictors or (key == RESPONSE and self.specification.response == "any"):
                continue
            if isinstance(value, Columns) and len(value.arrays) > 1:
                advice = " Successes and failures are for glm; several equations for system." * (
                    key == RESPONSE
                )
                raise AblineError(f"{text} has {len(value.arrays)} columns, where one is needed.{advice}")
            if (
                isinstance(value, Labels)
                and not value.logical
                and value.levels
                and not self._is_factor(key, value)
            ):
                role = (
                    f"The response {text}"
                    if key == RESPONSE
                    else f"{text}, given as {key.strip('()').partition('(')[0]},"
                )
                advice = " For a response with two levels, use glm with family='binomial'." * (
                    key == RESPONSE
                )
                raise AblineError(
                    f"{role} must be numeric, but it is text "
                    f"({listing(map(repr, value.levels[:3]))}).{advice}"
                )
        for terms in self.parts.values():
            _check_terms(terms, samples, self.variables.get(RESPONSE))

    def _factors(self, samples: Mapping[str, Labels]) -> dict[str, Factor]:
        contrasts = self._contrasts([key for key in samples if key in self.predictors])
        if not samples:
            return {}
        nodes, scope, predictors = {key: self.variables[key] for key in samples}, self.scope, self.predictors

        def survey(chunk: Chunk) -> tuple[int, dict[str, Sequence[str]]]:
            evaluator = Evaluator(chunk, scope)
            return chunk.size, {key: as_labels(evaluator.column(node)).levels for key, node in nodes.items()}

        rows, found = 0, {key: dict[str, None]() for key in nodes}
        previous: dict[str, Sequence[str]] = {}
        for size, levels in self.source.map(survey, self._columns(*nodes.values())):
            rows += size
            for key, part in levels.items():
                if key in predictors and samples[key].order != "declared":
                    _require_few_levels(key, max(len(part), len(found[key])))
                if part is not previous.get(key):
                    found[key].update(dict.fromkeys(part))
                    previous[key] = part
        for key in predictors & nodes.keys():
            if len(found[key]) > MOST_COLUMNS or _is_identifier(len(found[key]), rows):
                found[key] = dict.fromkeys(self._used_levels(nodes[key], list(found[key])))
                _require_few_levels(key, len(found[key]), rows)
        return {
            key: Factor(
                self._reference_first(nodes[key], in_order(list(found[key]), labels.order)),
                contrasts.get(key, "poly" if labels.ordered else "treatment"),
                labels.logical,
            )
            for key, labels in samples.items()
        }

    def _used_levels(self, node: Node, declared: list[str]) -> list[str]:
        """A slice of a large table may declare far more levels than it uses."""
        scope = self.scope

        def used(chunk: Chunk) -> set[str]:
            labels = as_labels(Evaluator(chunk, scope).column(node))
            return {labels.levels[code] for code in np.flatnonzero(labels.counts()).tolist()}

        present = self.source.reduce(used, lambda a, b: a | b, self._columns(node))
        return [level for level in declared if level in present]

    def _reference_first(self, node: Node, levels: tuple[str, ...]) -> tuple[str, ...]:
        if not isinstance(node, Call) or node.function not in ("relevel", "factor", "as.factor", "I"):
            return levels
        arguments, options = split_arguments(node, list(node.arguments))
        subject = options["x"] if "x" in options else arguments.pop(0)
        if node.function != "relevel":
            return levels if len(node.arguments) > 1 else self._reference_first(subject, levels)
        levels = self._reference_first(subject, levels)
        reference = Evaluator(self.head, self.scope).value(options.get("ref") or arguments[0])
        name = label_of(reference)
        # R reads a number as a place among the levels; where it also names a level, that would mislead.
        if name not in levels and isinstance(reference, float) and reference in range(1, len(levels) + 1):
            name = levels[int(reference) - 1]
        if name not in levels:
            raise AblineError(
                f"In {node.text}: there is no level {name!r}. {suggestion(name, levels, 'levels')}"
            )
        return (name, *(level for level in levels if level != name))

    def _contrasts(self, factors: list[str]) -> dict[str, str]:
        given = self.specification.contrasts or {}
        if not isinstance(given, Mapping):
            raise AblineError("contrasts must map factors to codings, such as {'g': 'sum'}.")
        chosen = {}
        for name, contrast in given.items():
            require_choice(f"The contrast of {name}", contrast, CONTRASTS)
            spelt = str(name).replace("C(", "factor(", 1) if str(name).startswith("C(") else name
            keys = [key for key in factors if key == spelt]
            keys = keys or [key for key in factors if self._columns(self.variables[key]) == [name]]
            if not keys:
                raise AblineError(
                    f"contrasts names {name!r}, which is not a factor of the model. "
                    f"{suggestion(name, factors, 'factors')}"
                )
            chosen.update(dict.fromkeys(keys, contrast))
        return chosen


def as_expressions(source: Source, roles: Mapping[str, Any]) -> tuple[Source, dict[str, Node]]:
    """Names and arrays as expressions. An array becomes a column of the source, named for its role."""
    arrays = {role: given for role, given in roles.items() if not isinstance(given, str | Node)}
    if arrays:
        columns = {role: to_column(given, role.strip("()")) for role, given in arrays.items()}
        for role, given in arrays.items():
            source.require_aligned(given, role.strip("()"))
        source = source.with_columns(
            {r: c[np.arange(len(c))] if isinstance(c, Numbers) else c for r, c in columns.items()}
        )
    return source, {
        role: given if isinstance(given, Node) else Name(role if role in arrays else given)
        for role, given in roles.items()
    }


def require_usable_levels(key: str, levels: Sequence[str], rows: int) -> None:
    if len(levels) < 2:
        raise AblineError(
            f"The factor {key} has only one level in the usable rows ({listing(map(repr, levels))}), so it "
            "has no effect "
            "to estimate. Remove it from the formula."
        )
    _require_few_levels(key, len(levels), rows)


def _is_identifier(levels: int, rows: float) -> bool:
    return levels >= max(IDENTIFIER_LEVELS, IDENTIFIER_SHARE * rows)


def _require_few_levels(key: str, levels: int, rows: float = np.inf) -> None:
    if levels > MOST_COLUMNS or _is_identifier(levels, rows):
        size = f"{levels:,} levels in {rows:,} rows"
        if levels > MOST_COLUMNS:
            size = f"more levels than the limit of {MOST_COLUMNS:,} columns"
        raise AblineError(
            f"The factor {key} has {size}, so it looks like an identifier. Remove it (y ~ . - {key}), "
            "convert it if it is numbers held as text, or use it as a group in mixed."
        )


def _check_terms(terms: Terms, samples: Mapping[str, Value], response: Node | None) -> None:
    for variable, written in terms.bare_powers:
        if not isinstance(samples.get(variable), Labels):
            raise AblineError(
                f"In a formula, {written} means interactions of {variable} with itself, which is just "
                f"{variable}. "
                f"For the power, write I({written})."
            )
    if response and any(response.text in term for term in terms.terms):
        raise AblineError(f"The response {response.text} is also a predictor. Remove it from the right side.")
