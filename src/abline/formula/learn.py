"""Learning a Design from all the rows: what each variable is, its levels, centres and knots."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from abline.data.columns import Chunk, Labels, Numbers
from abline.data.convert import to_column
from abline.data.room import require_memory
from abline.data.source import Source
from abline.formula import factors, stateful, times
from abline.formula.absorbed import Absorbed
from abline.formula.contrasts import CONTRASTS, Factor
from abline.formula.design import FREQUENCY, MAIN, RESPONSE, WEIGHTS, Design, is_frequency, rows_wanted
from abline.formula.evaluate import (
    FALLBACKS,
    Evaluator,
    Scope,
    bind,
    misused,
    require_known_functions,
    split_arguments,
    subjects_of,
)
from abline.formula.layout import Layout, Numeric
from abline.formula.levels import LevelSurvey
from abline.formula.monomials import monomials_of
from abline.formula.specification import Specification
from abline.formula.spelling import missed_spellings
from abline.formula.syntax import Call, Name, Node, names_in
from abline.formula.terms import Terms, expand
from abline.formula.values import Columns, Misuse, Value, as_floats, as_labels, is_constant
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError, require_choice, suggestion
from abline.results.wording import listing


class Learner:
    """Reads only the columns that each step needs, so a model of plain numbers costs no pass at all."""

    def __init__(self, specification: Specification, source: Source) -> None:
        self.specification, formula = specification, specification.formula
        if formula.response is None and specification.response != "optional":
            raise AblineError(f"The formula {formula} has no response. Write it as response ~ predictors.")
        left = {RESPONSE: formula.response} if formula.response else {}
        taken = set(names_in(*left.values(), *filter(None, [specification.absorb])))
        if isinstance(counts := specification.frequency, str | Name):
            taken.add(counts if isinstance(counts, str) else counts.name)
        others = tuple(name for name in source.names if name not in taken and name not in source.added)
        self.parts = {
            name: _expanded(node.text, node, others)
            for name, node in {MAIN: formula.right, **specification.parts}.items()
        }
        self.offsets = {f"offset({node.text})": node for node in self.parts[MAIN].offsets}
        given = {WEIGHTS: specification.weights, FREQUENCY: specification.frequency}
        weights = {role: value for role, value in given.items() if value is not None}
        self.source, self.roles = as_expressions(
            source, {**weights, **specification.extras, **specification.groups}
        )
        mentioned = {text: node for terms in self.parts.values() for text, node in terms.variables.items()}
        self.variables = left | mentioned | self.offsets | self.roles
        self.predictors = {text for terms in self.parts.values() for term in terms.terms for text in term}
        self.idle = mentioned.keys() - self.predictors
        self.scope = self._scope()
        self.head = self.source.head(self.scope.columns(*self.variables.values()))
        # New data that gives a date for a datetime, or text for either, is converted.
        if units := {name: unit for name, c in self.head.columns.items() if (unit := times.unit_of(c))}:
            self.scope = replace(self.scope, units=units)
        if spellings := missed_spellings(self.variables.values(), self.source, self.head):
            self.scope = replace(self.scope, spellings=spellings)

    def design(self, guessing: bool = False) -> Design:
        """With every level that the factors have, whether or not its rows turn out to be usable.

        `guessing` takes the levels of the table's head for all, which spares a pass unless one is missed.
        """
        for node in self.variables.values():
            for call in node.calls:
                self._learn_call(call)
        evaluator, columns = Evaluator(self.head, self.scope), self.head.columns
        samples = {
            key: columns[node.name] if isinstance(node, Name) else evaluator.column(node)
            for key, node in self.variables.items()
            if key not in self.idle
        }
        self._check_roles(samples)
        labelled = {key: as_labels(value) for key, value in samples.items() if self._is_factor(key, value)}
        kinds: dict[str, Factor | Numeric] = dict(self._factors(labelled, guessing))
        for key in samples.keys() - labelled.keys():
            value = samples[key]
            suffixes = value.suffixes if isinstance(value, Columns) else [""]
            kinds[key] = Numeric(suffixes, monomials_of(self.variables[key], suffixes, self.head, self.scope))
        return self.with_kinds(kinds)

    def with_kinds(self, kinds: Mapping[str, Factor | Numeric]) -> Design:
        absorb = self.specification.absorb
        layouts = {name: Layout.of(terms, kinds, absorb is not None) for name, terms in self.parts.items()}
        return Design(
            self.specification.formula,
            self.variables,
            kinds,
            layouts,
            tuple(self.offsets),
            self.scope,
            self.specification.omit,
            absorbed=None if absorb is None else Absorbed.of(absorb, kinds),
        )

    def _scope(self) -> Scope:
        functions = self.specification.functions or {}
        if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
            raise AblineError("functions must map names to functions, such as {'f': f}.")
        for node in self.variables.values():
            require_known_functions(node, functions)
        known, lone = set(self.source.names), {n.name for n in self.variables.values() if isinstance(n, Name)}
        unknown = [name for name in names_in(*self.variables.values()) if name not in known]
        constants = {name: FALLBACKS[name] for name in unknown if name in FALLBACKS and name not in lone}
        self.source.require(name for name in unknown if name not in constants)
        return Scope(dict(functions), {}, constants)

    def _learn_call(self, call: Call) -> None:
        try:
            if call.function in self.scope.functions:
                self._require_row_wise(call)
            elif call.function in stateful.LEARNERS and call.text not in self.scope.rules:
                self.scope = replace(self.scope, rules={**self.scope.rules, call.text: self._rule(call)})
            elif call.text not in self.scope.levels and (levels := self._levels_for(call)):
                self.scope = replace(self.scope, levels={**self.scope.levels, call.text: levels})
        except Misuse as problem:
            raise misused(call, problem) from None

    def _rule(self, call: Call) -> stateful.Rule:
        subjects, evaluator = subjects_of(call, self.scope), Evaluator(self.head, self.scope)
        with np.errstate(all="ignore"):
            unit = times.unit_of(evaluator.value(subjects[0]))
        observed = [stateful.Observed(self._finite_values(node), unit) for node in subjects]
        several = len(observed) > 1
        rest = [
            (key, node)
            for key, node in zip(call.keywords[1:], call.arguments[1:], strict=True)
            if not any(node is subject for subject in subjects)
        ]
        arguments, named = split_arguments(
            replace(call, keywords=(call.keywords[0], *(key for key, _ in rest))),
            [observed if several else observed[0], *(self._option(node) for _, node in rest)],
        )
        named.pop("na_rm", None)  # missing values are always passed over
        learner = stateful.surface if several else stateful.LEARNERS[call.function]
        bound = bind(learner, arguments, named)
        for name in ("breaks", "knots", "Boundary_knots", "center"):
            if unit and name in bound.arguments:
                bound.arguments[name] = times.as_numbers(bound.arguments[name], unit)
        return learner(*bound.args, **bound.kwargs)

    def _levels_for(self, call: Call) -> tuple[tuple[str, ...], ...]:
        """Of the arguments whose levels the call must know. There are none if it only reads numbers."""
        if not (nodes := factors.needing_levels(call)):
            return ()
        survey = LevelSurvey(self.source, self.scope, self.head, ())
        if call.function not in factors.TO_NUMBERS:
            return tuple(survey.of(node, keep_unused=call.function == "interaction") for node in nodes)
        with np.errstate(all="ignore"):
            value = Evaluator(self.head, self.scope).value(nodes[0])
        if not isinstance(value, Labels) or value.logical:
            return ()
        levels = survey.of(nodes[0], keep_unused=True)
        is_factor = value.order != "text" or factors.makes_factor(nodes[0])
        return (levels,) if is_factor or not factors.holds_numbers(levels) else ()

    def _option(self, node: Node) -> Value:
        if isinstance(node, Name) and isinstance(FALLBACKS.get(node.name), bool):
            return FALLBACKS[node.name]
        with np.errstate(all="ignore"):
            value = Evaluator(self.head, self.scope).value(node)
        if not is_constant(value):
            raise Misuse(f"it takes one column, and then constants, but {node.text} is a column too")
        return value

    def _finite_values(self, node: Node) -> Callable[[Callable[[np.ndarray], Any]], Iterable[Any]]:
        """As in R, rows that lack some other variable still count; rows of zero weight do not."""
        scope, omit = self.scope, self.specification.omit
        weights, frequency = self.variables.get(WEIGHTS), self.variables.get(FREQUENCY)
        columns = self.scope.columns(node, *filter(None, [weights, frequency]))
        as_floats(Evaluator(self.head, scope).column(node))

        def values(chunk: Chunk) -> np.ndarray:
            evaluator = Evaluator(chunk, scope)
            x = as_floats(evaluator.column(node))
            weighed = as_floats(evaluator.column(weights)) != 0 if weights else True
            counted = np.isfinite(x) & weighed & rows_wanted(omit, chunk)
            if frequency is None:
                return x[counted]
            times = as_floats(evaluator.column(frequency))
            counted &= is_frequency(times)
            require_memory(int(times[counted].sum()), 2, f"With frequencies, learning from {node.text}")
            return np.repeat(x[counted], times[counted].astype(np.int64))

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
                    "on new data. Make it a column first, or use scale(), mean(), sd() or median() in the "
                    "formula."
                )

    def _is_factor(self, key: str, value: Value) -> bool:
        if key in self.specification.groups:
            return True
        may_be = key in self.predictors or (key == RESPONSE and self.specification.response == "any")
        return may_be and isinstance(value, Labels)

    def _check_roles(self, samples: Mapping[str, Value]) -> None:
        free = {*self.predictors, *self.specification.groups}
        free |= {RESPONSE} if self.specification.response == "any" else set()
        for key in samples:
            if key not in free:
                _require_one_number(key, self.variables[key].text, samples[key])
        for terms in self.parts.values():
            _check_terms(terms, samples, self.variables.get(RESPONSE))

    def _factors(self, samples: Mapping[str, Labels], guessing: bool) -> dict[str, Factor]:
        contrasts = self._contrasts([key for key in samples if key in self.predictors])
        if not samples:
            return {}
        survey = LevelSurvey(self.source, self.scope, self.head, self.predictors)
        nodes = {key: self.variables[key] for key in samples}
        levels = survey.guess(nodes, samples) if guessing else survey.levels(nodes, samples)
        return {
            key: Factor(
                levels[key], contrasts.get(key, "poly" if labels.ordered else "treatment"), labels.logical
            )
            for key, labels in samples.items()
        }

    def _contrasts(self, names: list[str]) -> dict[str, str]:
        given = self.specification.contrasts or {}
        if not isinstance(given, Mapping):
            raise AblineError("contrasts must map factors to codings, such as {'g': 'sum'}.")
        chosen = {}
        for name, contrast in given.items():
            require_choice(f"The contrast of {name}", contrast, CONTRASTS)
            spelt = str(name).replace("C(", "factor(", 1) if str(name).startswith("C(") else name
            keys = [key for key in names if key == spelt]
            keys = keys or [key for key in names if self.scope.columns(self.variables[key]) == [name]]
            if not keys:
                raise AblineError(
                    f"contrasts names {name!r}, which is not a factor of the model. "
                    f"{suggestion(name, names, 'factors')}"
                )
            chosen.update(dict.fromkeys(keys, contrast))
        return chosen


@lru_cache(maxsize=64)
def _expanded(text: str, right: Node, dot: tuple[str, ...]) -> Terms:
    """A simulation fits one formula again and again. The text tells TRUE from 1, which are equal as nodes."""
    return expand(right, dot)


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


def _require_one_number(key: str, text: str, value: Value) -> None:
    if isinstance(value, Columns) and len(value.arrays) > 1:
        advice = (
            " Successes and failures are for glm; several equations for system." if key == RESPONSE else ""
        )
        raise AblineError(f"{text} has {len(value.arrays)} columns, where one is needed.{advice}")
    if isinstance(value, Labels) and not value.logical and value.levels:
        problem = f"must be numeric, but it is text ({listing(map(repr, value.levels[:3]))})."
        if key == RESPONSE:
            raise AblineError(
                f"The response {text} {problem} For two levels, use glm with family='binomial'; for more, "
                "ordinal or multinomial."
            )
        raise AblineError(f"{text}, given as {key.strip('()').partition('(')[0]}, {problem}")


def _check_terms(terms: Terms, samples: Mapping[str, Value], response: Node | None) -> None:
    for variable, written in terms.bare_powers:
        if not isinstance(samples.get(variable), Labels):
            raise AblineError(
                f"In a formula, {written} means interactions of {variable} with itself, which is just "
                f"{variable}. For the power, write I({written})."
            )
    if response and any(response.text in term for term in terms.terms):
        raise AblineError(f"The response {response.text} is also a predictor. Remove it from the right side.")
