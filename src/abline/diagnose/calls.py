"""Spelling out the call that mends a fault, in terms of `ab`, `fit` and `data`."""

from collections.abc import Mapping, Sequence
from typing import Any

from abline.formula.design import WEIGHTS
from abline.formula.syntax import Name
from abline.models.fit import Fit

MOST_ROWS_SPELT = 12


def literal(value: object) -> str:
    plain = isinstance(value, str) and value.isprintable() and not set(value) & set('"\\')
    return f'"{value}"' if plain else repr(value)


def keywords_of(fit: Fit) -> dict[str, str]:
    """The fit's weights, contrasts and functions, as they would be typed."""
    specification, keywords = fit.sample.specification, {}
    if isinstance(weights := fit.sample.design.variables.get(WEIGHTS), Name):
        keywords["weights"] = "fit.weights" if weights.name == WEIGHTS else literal(weights.name)
    if specification.contrasts:
        keywords["contrasts"] = repr(dict(specification.contrasts))
    if specification.functions:
        keywords["functions"] = "fit.functions"
    return keywords


def model_call(fit: Fit, formula: str | None = None, verb: str | None = None, **options: Any) -> str:
    """The call that made `fit`, with another formula, another model or other options."""
    own = fit.options() if verb in (None, fit.verb) else {}
    keywords = {name: literal(value) for name, value in (own | options).items() if value is not None}
    listed = "".join(f", {name}={text}" for name, text in (keywords | keywords_of(fit)).items())
    call = f"ab.{verb or fit.verb}({literal(formula or fit.formula)}, data{listed})"
    if omitted := fit.sample.specification.omit:
        call += f".without({list(omitted)})"
    if fit.choice and verb in (None, fit.verb, "glm") and not options.keys() & fit.choice.arguments.keys():
        call += _covariance_call(fit.choice.arguments)
    return call


def _covariance_call(arguments: Mapping[str, Any]) -> str:
    if not isinstance(arguments["cluster"], str | None):  # an array cannot be spelt
        return ".with_vcov(**fit.choice.arguments)"
    given = ", ".join(f"{name}={literal(value)}" for name, value in arguments.items() if value is not None)
    return f".with_vcov({given})"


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


def without_call(rows: Sequence[int], code: str) -> str:
    spelt = list(rows) if len(rows) <= MOST_ROWS_SPELT else f'fit.check()["{code}"].rows'
    return f"fit.without({spelt})"
