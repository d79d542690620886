"""What many families say about their fits."""

from collections.abc import Callable, Sequence

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.numerics.solution import Alias, Basis
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import listing

MOST_ALIASES_NAMED = 6
DOUBTFUL_CONDITION = 1e12


def basis_warnings(names: Sequence[str], basis: Basis) -> list[str]:
    """Aliased columns, and columns so nearly aliased that even double-double runs short of digits."""
    warnings = []
    if basis.aliases:
        causes = "; ".join(_cause(names, alias) for alias in basis.aliases[:MOST_ALIASES_NAMED])
        rest = [names[alias.column] for alias in basis.aliases[MOST_ALIASES_NAMED:]]
        causes += f"; likewise {listing(rest)}" if rest else ""
        outcome = "Its coefficient is" if len(basis.aliases) == 1 else "Their coefficients are"
        warnings.append(f"Aliased: {causes}. {outcome} NaN, and the others are those of the model without.")
    if basis.condition > DOUBTFUL_CONDITION:
        digits = max(int(31 - 2 * np.log10(basis.condition)), 1)
        warnings.append(
            f"The columns are so nearly dependent that only about {digits} digits of the coefficients are "
            "sure. Centre the variables, or use poly() for powers."
        )
    return warnings


def _cause(names: Sequence[str], alias: Alias) -> str:
    parents = [names[parent] for parent in alias.parents]
    if parents in ([], ["(Intercept)"]):
        return f"{names[alias.column]} is {'constant' if parents else 'zero'} in every usable row"
    return (
        f"{names[alias.column]} is a {'combination' if len(parents) > 1 else 'multiple'} of "
        f"{listing(parents)}"
    )


def residual_summary(
    sample: Sample, residual: Callable[[Batch], np.ndarray], title: str = "Residuals"
) -> list[Block]:
    """The five numbers at the head of R's summary. For a streamed table they would cost two more reads."""
    if not sample.source.in_memory:
        return []
    try:
        parts = list(sample.map(residual))
    except AblineError as error:
        return [Text(f"The residuals cannot be shown. {error}", "note")]
    values = np.quantile(np.concatenate(parts), np.linspace(0, 1, 5))
    names = ("Min", "1Q", "Median", "3Q", "Max")
    values[np.abs(values) < 1e-12 * np.abs(values).max()] = 0.0
    return [Table({name: [value] for name, value in zip(names, values, strict=True)}, title=title)]
