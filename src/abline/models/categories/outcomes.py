"""Reading a response as one of K outcomes, in the order that the user means."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

import numpy as np

from abline.data.columns import Labels, in_order
from abline.data.convert import to_column
from abline.formula.design import Batch, Design
from abline.formula.evaluate import Evaluator
from abline.formula.factors import holds_numbers
from abline.formula.sample import Sample
from abline.likelihood.loss import Outcome
from abline.results.errors import AblineError
from abline.results.wording import listing

OUTCOME = "(outcome)"  # the response as a factor, though it be numbers
MOST_OUTCOMES = 100


@dataclass(frozen=True)
class Outcomes:
    """`codes` gives each level of the design's factor its place among `names`."""

    names: tuple[str, ...]
    codes: np.ndarray

    @classmethod
    def of(cls, design: Design, levels: Sequence[str] | None) -> "Outcomes":
        """In the order of `levels`, less those that no row has."""
        present, response = design.factor(OUTCOME).levels, design.response
        if len(present) < 2:
            raise AblineError(
                f"The response {response} has only one outcome, {present[0]!r}, in the usable rows. A model "
                "needs two."
            )
        if len(present) > MOST_OUTCOMES:
            raise AblineError(
                f"The response {response} has {len(present):,} different values, beyond the limit of "
                f"{MOST_OUTCOMES} outcomes. Group them with cut(), or use lm or quantile for a measurement."
            )
        if levels is not None and (unlisted := [level for level in present if level not in levels]):
            raise AblineError(
                f"The response {response} has {listing(map(repr, unlisted))}, which levels does not list. "
                "Give every outcome its place, or set it to missing."
            )
        names = tuple(present if levels is None else (level for level in levels if level in present))
        return cls(names, np.array([names.index(level) for level in present]))

    def __call__(self, batch: Batch) -> Outcome:
        return Outcome(self.codes[batch[OUTCOME].codes], batch.weights)

    def totals(self, sample: Sample) -> np.ndarray:
        """The weight of each outcome."""
        return sample.total(lambda batch: 1.0 * np.bincount(self(batch).y, batch.weights, len(self.names)))


def level_names(levels: object) -> tuple[str, ...]:
    """The user's levels as a factor spells them, so that 1, 1.0 and "1" are one."""
    if isinstance(levels, str | Set) or not isinstance(levels, Iterable):
        raise AblineError(
            f"levels must be a list of the outcomes in order, such as ['Low', 'High'], not {levels!r}."
        )
    names = tuple(str(to_column([level], "levels").as_labels().texts()[0]) for level in levels)
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise AblineError(f"levels lists {listing(map(repr, repeated))} twice.")
    return names


def has_order(sample: Sample) -> bool:
    """Numbers have one, and so has a factor that was declared ordered or given other than the alphabet's."""
    design = sample.design
    head = sample.source.head(design.columns_of(OUTCOME))
    value = Evaluator(head, design.scope).column(design.variables[OUTCOME])
    if not isinstance(value, Labels) or value.ordered or value.logical or value.order == "numeric":
        return True
    levels = tuple(value.levels)
    alphabetical = levels in (in_order(levels, "text"), tuple(sorted(levels)))
    if value.order == "declared" and not alphabetical:
        return True
    present = design.factor(OUTCOME).levels
    return holds_numbers(present) and tuple(present) == in_order(present, "numeric")
