"""The schema of a design: its variables, what they learned, its terms and any absorbed effects."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abline.formula import stateful
from abline.formula.absorbed import Absorbed, Effect, Within
from abline.formula.contrasts import CONTRASTS, Factor
from abline.formula.design import RESPONSE, WEIGHTS, Design
from abline.formula.evaluate import Scope, require_known_functions
from abline.formula.intervals import Intervals
from abline.formula.layout import Layout, Numeric
from abline.formula.parser import parse_expression, parse_formula
from abline.formula.terms import Terms
from abline.formula.values import Unit
from abline.numerics import splines
from abline.numerics.dummies import Dummies, Schur
from abline.numerics.linkage import Structure
from abline.results.errors import warn
from abline.saved.absent import MOST_NUMBERS, SMALL_GROUPS, NeedsRows
from abline.saved.codec import (
    ARRAY,
    INTEGERS,
    NUMBER,
    PLAIN,
    SPARSE,
    TEXT,
    TEXTS,
    TRUTH,
    Codec,
    by_kind,
    converted,
    list_of,
    map_of,
    optional,
    record,
    require,
    whole,
    word,
)

EXPRESSION = converted(TEXT, lambda node: node.text, parse_expression)
FORMULA = converted(TEXT, str, parse_formula)
DEGREE = whole(1, stateful.MOST_DEGREE)


def _bound(function: Callable[..., Any], **fields: Codec) -> tuple[Any, Codec]:
    """A rule that is `function` with its first arguments given."""
    places: dict[str, Any] = {
        name: (lambda rule, place=place: rule.args[place], codec)
        for place, (name, codec) in enumerate(fields.items())
    }
    return function, record(lambda **given: partial(function, *given.values()), **places)


def _spline(basis: Callable[..., Any], **more: Codec) -> tuple[Any, Codec]:
    def make(**given: Any) -> stateful.Rule:
        require(given["knots"].size <= stateful.MOST_SPLINE_DF, "a spline has too many knots")
        return partial(stateful._spline, partial(basis, **given))

    fields: dict[str, Any] = {
        name: (lambda rule, name=name: rule.args[0].keywords[name], codec)
        for name, codec in {"knots": ARRAY, "boundary": ARRAY, "intercept": TRUTH, **more}.items()
    }
    return basis, record(make, **fields)


def _function_of(rule: Any) -> Any:
    if not isinstance(rule, partial):
        return type(rule)
    return rule.args[0].func if rule.func is stateful._spline else rule.func


POLYNOMIALS = {
    "powers": _bound(stateful._raw_powers, degree=DEGREE),
    "orthogonal_polynomial": _bound(
        stateful._orthogonal, mean=NUMBER, centres=list_of(NUMBER), norms=list_of(NUMBER)
    ),
}
RULE = by_kind(
    {
        "constant": _bound(stateful._constant, value=NUMBER),
        "constants": _bound(stateful._several, values=list_of(NUMBER)),
        "scale": (
            stateful.Standardised,
            record(stateful.Standardised, centre=NUMBER, scale=("spread", NUMBER)),
        ),
        **POLYNOMIALS,
        "polynomial_surface": _bound(
            stateful._products,
            polynomials=list_of(by_kind(POLYNOMIALS, _function_of)),
            powers=list_of(list_of(whole(0, stateful.MOST_DEGREE))),
        ),
        "b_spline": _spline(splines.b_spline, degree=DEGREE),
        "natural_spline": _spline(splines.natural_spline),
        "intervals": (
            Intervals,
            record(
                Intervals,
                breaks=ARRAY,
                right=TRUTH,
                include_lowest=("closed", TRUTH),
                labels=("names", optional(TEXTS)),
                ordered=TRUTH,
            ),
        ),
    },
    _function_of,
)
KIND = by_kind(
    {
        "number": (Numeric, record(lambda suffixes: Numeric(suffixes, [()] * len(suffixes)), suffixes=TEXTS)),
        "factor": (Factor, record(Factor, levels=TEXTS, contrast=word(*CONTRASTS), logical=TRUTH)),
    }
)
UNIT = record(Unit, kind=word("date", "datetime", "duration"), seconds=whole(1), zone=TEXT)
SCOPE = record(
    Scope,
    learned=("rules", map_of(RULE)),
    constants=map_of(PLAIN),
    times=("units", map_of(UNIT)),
    levels=map_of(list_of(TEXTS)),
    spellings=map_of(TEXTS),
)
MATRIX = record(
    dict,
    intercept=TRUTH,
    terms=(lambda layout: [term.variables for term in layout.terms], list_of(TEXTS)),
    columns=("names", TEXTS),
)


class _KeptDummies(Dummies):
    """Without the rows' codes, from which alone the Schur complement could be found again."""

    kept: Schur | None = None
    withheld: np.ndarray | None = None

    def variances(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        found = super().variances(codes)
        if self.withheld is not None and (unknown := np.isin(codes, self.withheld).any(axis=0)).any():
            warn(SMALL_GROUPS)
            found[unknown] = np.nan
        return found

    @property
    def schur(self) -> Schur:
        if self.kept is None:
            raise NeedsRows.for_("intervals with so many absorbed levels")
        return self.kept


def _schur(absorbed: Any) -> Schur | None:
    dummies = absorbed.within.dummies
    if len(dummies.spans) == 1 or not dummies.is_direct:
        return None
    return dummies.schur if dummies.schur.shares.nnz <= MOST_NUMBERS // 3 else None


ABSORBED = record(
    dict,
    factors=(
        "effects",
        list_of(
            record(
                dict,
                label=TEXT,
                variables=(lambda effect: list(effect.factors), TEXTS),
                cells=optional(INTEGERS),
            )
        ),
    ),
    rank=whole(),
    values=(lambda absorbed: absorbed.within.effects, ARRAY),
    weights=(lambda absorbed: absorbed.within.dummies.totals, ARRAY),
    projections=(lambda absorbed: absorbed.within.projections, map_of(ARRAY)),
    withheld=(lambda absorbed: None, optional(INTEGERS)),  # write_model adds it, as it needs the rows
    null_direction=(lambda absorbed: absorbed.structure.null, optional(ARRAY)),
    schur=(_schur, optional(record(Schur, levels=INTEGERS, shares=SPARSE, root=ARRAY))),
)


def _absorbed(found: Mapping[str, Any], kinds: Mapping[str, Any]) -> Absorbed:
    absorbed = Absorbed(
        tuple(
            Effect(own["label"], {key: kinds[key] for key in own["variables"]}, own["cells"])
            for own in found["effects"]
        )
    )
    dummies, projections = _KeptDummies(absorbed.spans, found["weights"]), found["projections"]
    object.__setattr__(dummies, "kept", found["schur"])
    object.__setattr__(dummies, "withheld", found["withheld"])
    monomials = {part: [()] * len(table) for part, table in projections.items()}
    return replace(
        absorbed,
        structure=Structure(found["rank"], null=found["null_direction"]),
        within=Within(projections, monomials, found["values"], dummies),
    )


def _design(
    functions: Mapping[str, Any],
    scope: Scope,
    layouts: Mapping[str, Any],
    absorbed: Mapping[str, Any] | None,
    **rest: Any,
) -> Design:
    for node in rest["variables"].values():
        require_known_functions(node, functions)
    require(rest["variables"].keys() == rest["kinds"].keys(), "each variable must have a type")
    built = {}
    for part, own in layouts.items():
        terms = Terms({}, own["terms"], own["intercept"], (), ())
        layout = Layout.of(terms, rest["kinds"], absorbed is not None)
        require(len(layout.names) == len(own["names"]), "the terms do not give the columns")
        built[part] = replace(layout, names=own["names"])
    return Design(
        scope=replace(scope, functions=functions),
        layouts=built,
        absorbed=None if absorbed is None else _absorbed(absorbed, rest["kinds"]),
        **rest,
    )


DESIGN = record(
    _design,
    formula=FORMULA,
    variables=map_of(EXPRESSION),
    types=("kinds", map_of(KIND)),
    matrices=("layouts", map_of(MATRIX)),
    offsets=TEXTS,
    ranges=map_of(list_of(list_of(NUMBER))),
    state=("scope", SCOPE),
    extended_precision=("precise", optional(TRUTH, False)),
    absorbed=optional(ABSORBED),
)


def pruned(design: Design, needed: Collection[str]) -> Design:
    """Without the variables that only fitting reads, such as the names of a series' groups."""
    kept = {RESPONSE, WEIGHTS, *needed, *design.offsets}
    kept.update(key for layout in design.layouts.values() for key in layout.kinds)
    keys = [key for key in design.variables if key in kept and key in design.kinds]
    return replace(
        design,
        variables={key: design.variables[key] for key in keys},
        kinds={key: design.kinds[key] for key in keys},
        ranges={key: ends for key, ends in design.ranges.items() if key in keys},
    )
