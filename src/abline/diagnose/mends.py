"""The changes that mend a fault, as values. The calls that users see are rendered from them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from abline.data.columns import Labels
from abline.formula.syntax import Name
from abline.inference.covariance import Cluster, Covariance
from abline.models import registry
from abline.models.fit import Fit
from abline.models.model import SHARED_OPTIONS
from abline.models.updating import COVARIANCE_OPTIONS
from abline.results.errors import AblineError, gathered_warnings
from abline.results.finding import Mend
from abline.results.wording import flags

MOST_ROWS_SPELT, MOST_ROWS_TYPED = 12, 200
FROM_THE_FIT = {"weights": "fit.weights", "functions": "fit.functions", "cluster": "fit.covariance.by"}


@dataclass(frozen=True)
class Without(Mend):
    """Leave out the rows of the finding `code`, and those of an `earlier` one first."""

    rows: Sequence[int]
    code: str
    earlier: Sequence[int] = ()

    def python(self) -> str:
        first = f"fit.without({_rows(self.earlier, 'outlier')})" if self.earlier else "fit"
        return f"{first}.without({_rows(self.rows, self.code)})"

    def shell(self, fit: Fit, table: Sequence[str]) -> str:
        return command(fit, fit.verb, fit.formula, _arguments(fit), table, [*self.earlier, *self.rows])

    def apply(self, fit: Fit) -> Fit:
        return fit.without([*self.earlier, *self.rows])


@dataclass(frozen=True)
class WithCovariance(Mend):
    covariance: Covariance

    def python(self) -> str:
        given = _given(self.covariance)
        first = [literal(given.pop("vcov"))] if "vcov" in given else []
        return f"fit.with_vcov({', '.join([*first, *keywords(given)])})"

    def shell(self, fit: Fit, table: Sequence[str]) -> str:
        return command(fit, fit.verb, fit.formula, fit.model.options() | _given(self.covariance), table)

    def apply(self, fit: Fit) -> Fit:
        return fit.with_vcov(**self.covariance.arguments())  # type: ignore[arg-type]


@dataclass(frozen=True)
class Update(Mend):
    """The same model with another formula or other options. All else stays, earlier mends included."""

    formula: str | None
    options: Mapping[str, object]

    def python(self) -> str:
        given = [f"{name}={literal(value)}" for name, value in self.options.items()]
        return f"fit.update({', '.join([literal(self.formula), *given] if self.formula else given)})"

    def shell(self, fit: Fit, table: Sequence[str]) -> str:
        formula = fit.model.edited(self.formula) if self.formula else fit.formula
        return command(fit, fit.verb, formula, {**_arguments(fit), **self.options}, table)

    def apply(self, fit: Fit) -> Fit:
        return fit.update(self.formula, **self.options)


@dataclass(frozen=True)
class Refit(Mend):
    """A call of another model, or of one on `imputed` data. `then` is a member of the new fit to show."""

    verb: str
    formula: str
    options: Mapping[str, object]
    omit: Sequence[int] = ()
    then: str = ""
    imputed: bool = False
    imputations: int = 20

    def python(self) -> str:
        formula, rest = literal(self.formula), keywords(self.options)
        call = f"ab.{self.verb}({', '.join([formula, 'data', *rest])})"
        if self.imputed:
            call = f"ab.impute(data).fit({', '.join([f'ab.{self.verb}', formula, *rest])})"
        if self.omit:
            call += f".without({list(self.omit) if len(self.omit) <= MOST_ROWS_SPELT else 'fit.omitted'})"
        return f"{call}.{self.then}" if self.then else call

    def shell(self, fit: Fit, table: Sequence[str]) -> str:
        return "" if self.imputed or self.then else command(fit, self.verb, self.formula, self.options, table)

    def apply(self, fit: Fit) -> Fit:
        model, source = registry.function(self.verb), fit.sample.source
        options = dict(self.options)
        if isinstance(options.get("cluster"), Labels) and isinstance(fit.covariance, Cluster):
            options["cluster"] = fit.covariance.by  # of this fit's rows, which may be an excerpt
        if self.imputed:
            return registry.function("impute")(source, m=self.imputations).fit(model, self.formula, **options)
        if not fit.omitted:
            return model(self.formula, source, **options)
        with gathered_warnings():
            whole = model(self.formula, source, **options)
        return whole.without(fit.omitted)


@dataclass(frozen=True)
class Plot(Mend):
    """No change, but a picture to look at."""

    kind: str

    def python(self) -> str:
        return f"fit.plot({literal(self.kind)})"

    def shell(self, fit: Fit, table: Sequence[str]) -> str:
        options = _arguments(fit) | {"plot": f"{self.kind}.png", "plot_kind": self.kind}
        return command(fit, fit.verb, fit.formula, options, table)

    def apply(self, fit: Fit) -> Any:
        raise AblineError(f"There is no change to apply, only a plot to look at: {self.python()}")


def refit(fit: Fit, formula: str | None = None, verb: str | None = None, **options: object) -> Update | Refit:
    """The call that made `fit`, with another formula, another model or other options."""
    if verb is None or verb == fit.verb:
        return Update(formula, options)
    return whole_call(fit, verb, formula, **options)


def whole_call(fit: Fit, verb: str, formula: str | None = None, **options: object) -> Refit:
    """Another model keeps the weights and the like, and the covariance if it can have that."""
    own, known = fit.model.options(), signature(registry.function(verb)).parameters
    carried = {name: value for name, value in own.items() if verb == fit.verb or name in SHARED_OPTIONS}
    grouped = verb in ("mixed", "gls") and verb != fit.verb and not isinstance(fit.covariance, Cluster)
    if not grouped and not options.keys() & set(COVARIANCE_OPTIONS):
        carried |= _given(fit.covariance)
    given = options | {
        name: value for name, value in carried.items() if name in known and name not in options
    }
    if formula and (absorbed := fit.sample.design.absorbed):
        formula += f" | {' + '.join(absorbed.labels)}"
    return Refit(verb, formula or fit.formula, given, fit.omitted)


def command(
    fit: Fit,
    verb: str,
    formula: str,
    options: Mapping[str, object],
    table: Sequence[str],
    without: Sequence[int] = (),
) -> str:
    """Empty if it would be too long to type."""
    rows = sorted({*fit.omitted, *without})
    if len(rows) > MOST_ROWS_TYPED:
        return ""
    named = {name: value.name if isinstance(value, Name) else value for name, value in options.items()}
    given = {**named, "without": [row + 1 for row in rows] or None}
    return shlex.join(["abline", verb, formula, *table, *flags(given)])


def keywords(options: Mapping[str, object]) -> list[str]:
    """As they would be typed. What cannot be, such as an array, is taken from the fit."""

    def typed(name: str, value: object) -> str:
        if name == "functions" or isinstance(value, np.ndarray | Labels | Name):
            return FROM_THE_FIT.get(name, f'fit.options()["{name}"]')
        return literal(value)

    return [f"{name}={typed(name, value)}" for name, value in options.items() if value is not None]


def literal(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    plain = isinstance(value, str) and value.isprintable() and not set(value) & set('"\\')
    return f'"{value}"' if plain else repr(value)


def spelt(
    fit: Fit,
    response: str = "",
    swaps: Mapping[str, str] | None = None,
    add: str = "",
    drop: Sequence[str] = (),
) -> str:
    """The fit's formula term by term, with another response, variables swapped, or terms added or dropped."""
    design = fit.sample.design
    kept = [term for term in design.layout.terms if term.label not in drop]
    terms = [":".join((swaps or {}).get(name, name) for name in term.variables) for term in kept]
    right = filter(
        None, ["" if design.layout.intercept or design.absorbed else "0", *terms, add, *design.offsets]
    )
    return f"{response or design.response} ~ {' + '.join(right) or '1'}"


def _rows(rows: Sequence[int], code: str) -> str:
    return str(list(rows)) if len(rows) <= MOST_ROWS_SPELT else f'fit.check()["{code}"].rows'


def _given(covariance: Covariance) -> dict[str, object]:
    arguments = covariance.arguments() if covariance.robust else {}
    return {name: value for name, value in arguments.items() if value is not None}


def _arguments(fit: Fit) -> dict[str, object]:
    return fit.model.options() | _given(fit.covariance)
