"""What many families say about their fits."""

from collections.abc import Mapping, Sequence

import numpy as np

from abline.numerics.solution import Alias, Basis
from abline.results.remark import Remark
from abline.results.wording import listing

MOST_ALIASES_NAMED = 6
DOUBTFUL_CONDITION = 1e12


def basis_warnings(
    names: Sequence[str], basis: Basis, effects: Mapping[int, Sequence[str]] | None = None
) -> list[Remark]:
    """Aliased columns, and columns so nearly aliased that even double-double runs short of digits.

    `effects` are the factors, absorbed or not, that an aliased column depends on beside its parents.
    """
    warnings = []
    if basis.aliases:
        named = basis.aliases[:MOST_ALIASES_NAMED]
        causes = "; ".join(
            _cause(names, alias, None if effects is None else effects.get(alias.column)) for alias in named
        )
        rest = [names[alias.column] for alias in basis.aliases[MOST_ALIASES_NAMED:]]
        causes += f"; likewise {listing(rest)}" if rest else ""
        outcome = "Its coefficient is" if len(basis.aliases) == 1 else "Their coefficients are"
        text = f"Aliased: {causes}. {outcome} NaN, and the others are those of the model without."
        warnings.append(
            Remark.warning("aliased", text, terms=[names[alias.column] for alias in basis.aliases])
        )
    if basis.condition > DOUBTFUL_CONDITION:
        digits = max(int(31 - 2 * np.log10(basis.condition)), 1)
        text = (
            f"The columns are so nearly dependent that only about {digits} digits of the coefficients are "
            "sure. Centre the variables, or use poly() for powers."
        )
        warnings.append(Remark.warning("ill_conditioned", text, digits=digits))
    return warnings


def _cause(names: Sequence[str], alias: Alias, effects: Sequence[str] | None) -> str:
    parents = [names[parent] for parent in alias.parents]
    if effects:
        causes = listing([*parents, f"the effects of {listing(effects)}"])
        return f"{names[alias.column]} is determined by {causes}"
    if effects is not None and not parents:
        return f"{names[alias.column]} is constant in every usable row"
    if parents in ([], ["(Intercept)"]):
        return f"{names[alias.column]} is {'constant' if parents else 'zero'} in every usable row"
    return (
        f"{names[alias.column]} is a {'combination' if len(parents) > 1 else 'multiple'} of "
        f"{listing(parents)}"
    )


def exact_fit(response: str, constant: bool) -> Remark:
    if constant:
        text = (
            f"The response {response} is constant, so there is nothing to explain: R² and the tests are "
            "undefined."
        )
        return Remark.warning("constant_response", text)
    text = f"The model fits {response} exactly, so the standard errors are zero and the tests mean nothing."
    return Remark.warning("exact", text)
