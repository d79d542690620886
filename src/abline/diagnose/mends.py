"""The changes that mend a fault, as values. The calls that users see are rendered from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from abline.data.columns import Labels
from abline.inference.covariance import CLASSICAL, Covariance
from abline.models.fit import Fit
from abline.models.model import SHARED_OPTIONS
from abline.models.updating import COVARIANCE_OPTIONS
from abline.results.finding import Mend

MOST_ROWS_SPELT = 12
FROM_THE_FIT = {"weights": "fit.weights", "functions": "fit.functions", "cluster": "fit.covariance.by"}


@dataclass(frozen=True)
class Without(Mend):
    """Leave out the rows of the finding `code`, and those of an `earlier` one first."""

    rows: Sequence[int]
    code: str
    earlier: "Without | None" = None

    def python(self) -> str:
        fit = self.earlier.python() if self.earlier else "fit"
        rows = list(self.rows) if len(self.rows) <= MOST_ROWS_SPELT else f'fit.check()["{self.code}"].rows'
        return f"{fit}.without({rows})"


@dataclass(frozen=True)
class WithCovariance(Mend):
    covariance: Covariance

    def python(self) -> str:
        given = {name: value for name, value in self.covariance.arguments().items() if value is not None}
        if given.keys() == {"vcov"}:
            return f"fit.with_vcov({literal(given['vcov'])})"
        return f"fit.with_vcov({', '.join(keywords(given))})"


@dataclass(frozen=True)
class Refit(Mend):
    """Another call of a model's function, without the rows to `omit`. `then` is a member of it to show."""

    verb: str
    formula: str
    options: Mapping[str, object]
    omit: Sequence[int] = ()
    covariance: Covariance = CLASSICAL
    then: str = ""

    def python(self) -> str:
        call = f"ab.{self.verb}({', '.join([literal(self.formula), 'data', *keywords(self.options)])})"
        if self.omit:
            call += f".without({list(self.omit)})"
        if self.covariance.robust:
            call += f".with_vcov({', '.join(keywords(self.covariance.arguments()))})"
        return f"{call}.{self.then}" if self.then else call


def refit(fit: Fit, formula: str | None = None, verb: str | None = None, **options: object) -> Refit:
    """The call that made `fit`, with another formula, another model or other options."""
    given, same = fit.options(), verb in (None, fit.verb)
    own = {name: value for name, value in given.items() if same and name not in SHARED_OPTIONS}
    shared = {name: value for name, value in given.items() if name in SHARED_OPTIONS}
    keeps = (same or verb in ("glm", "multinomial")) and not options.keys() & set(COVARIANCE_OPTIONS)
    omit, covariance = fit.sample.specification.omit, fit.covariance if keeps else CLASSICAL
    return Refit(
        verb or fit.verb,
        formula or fit.formula,
        own | options | {name: options.get(name, value) for name, value in shared.items()},
        omit,
        covariance,
    )


def keywords(options: Mapping[str, object]) -> list[str]:
    """As they would be typed. What cannot be, such as an array, is taken from the fit."""

    def typed(name: str, value: object) -> str:
        if name == "functions" or isinstance(value, np.ndarray | Labels):
            return FROM_THE_FIT.get(name, f'fit.options()["{name}"]')
        return literal(value)

    return [f"{name}={typed(name, value)}" for name, value in options.items() if value is not None]


def literal(value: object) -> str:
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
    right = filter(None, ["" if design.layout.intercept else "0", *terms, add, *design.offsets])
    return f"{response or design.response} ~ {' + '.join(right) or '1'}"
