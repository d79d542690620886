"""Reading the response of a generalised model: numbers, booleans, two levels, or cbind(successes, failures).

Learn the Sample with `learn_sample`; then `outcome(batch)` gives numbers and prior weights.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from abline.data.columns import Labels
from abline.data.open import open_source
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, WEIGHTS, Batch, Design, RowError
from abline.formula.parser import parse_expression
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Chain, Group
from abline.formula.values import Columns
from abline.models.glm.families import Binomial, Distribution
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError
from abline.results.wording import count, listing


class Outcome(NamedTuple):
    """`weights` are the user's times the `trials` of a cbind response; None stands for ones."""

    y: np.ndarray
    weights: np.ndarray | None
    trials: np.ndarray | None = None

    @property
    def prior(self) -> Any:
        """The weights, or 1."""
        return 1.0 if self.weights is None else self.weights


def outcome(batch: Batch) -> Outcome:
    """The response as numbers: for a binomial, the proportion of successes."""
    value, weights = batch.y, batch.weights
    if isinstance(value, Labels):
        return Outcome(np.array(_worth(value), dtype=float)[value.codes], weights)
    if not isinstance(value, Columns):
        return Outcome(value, weights)
    successes, *failures = map(rounded, value.arrays)
    if not failures:
        return Outcome(successes, weights)
    trials = successes + failures[0]
    shares = successes / np.where(trials == 0, 1.0, trials)
    return Outcome(shares, trials if weights is None else trials * weights, trials)


def learn_sample(specification: Specification, data: Any, distribution: Distribution) -> Sample:
    """A Sample whose response suits the distribution. Rows of no trials are left out, as of zero weight."""
    return learn_and_cache(specification, data, distribution)[0]


def learn_and_cache(
    specification: Specification, data: Any, distribution: Distribution
) -> tuple[Sample, Sample]:
    """`learn_sample` and its `cached` form, from one reading."""
    source = open_source(data)
    in_memory = source.in_memory
    sample, (empty, batches) = Sample.learn_while(
        replace(specification, response="any"),
        source,
        lambda batch: (_checked(batch, distribution), [batch] * in_memory),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
    )
    kind = sample.design.kinds[RESPONSE]
    if isinstance(kind, Factor) and not kind.logical and len(kind.levels) != 2:
        raise AblineError(
            f"The response {sample.design.response} has {count(len(kind.levels), 'level')} "
            f"({listing(map(repr, kind.levels))}), but a binomial model needs two."
            + f" Name the success, as in I({sample.design.response} == {kind.levels[-1]!r})."
            * (len(kind.levels) > 2)
        )
    if empty:
        sample = _without_empty_rows(sample)
        return sample, sample.cached()
    return sample, replace(sample, held=batches or None)


def success_level(design: Design) -> str | None:
    """The level of a factor response whose probability is modelled."""
    kind = design.kinds[RESPONSE]
    return kind.levels[-1] if isinstance(kind, Factor) and not kind.logical else None


def _worth(labels: Labels) -> list[bool]:
    """By name for booleans, since a level that no row has is dropped."""
    if labels.logical:
        return [level == "TRUE" for level in labels.levels]
    return [place > 0 for place in range(len(labels.levels))]


def _checked(batch: Batch, distribution: Distribution) -> int:
    """Raise for a response out of range, and count the rows of no trials."""
    value, text, binomial = batch.y, batch.design.response, isinstance(distribution, Binomial)
    if isinstance(value, Labels):
        if not value.logical and not binomial:
            raise AblineError(
                f"The response {text} is text ({listing(map(repr, value.levels[:3]))}), but the "
                f"{distribution.name} family needs numbers. For two levels, use family='binomial'."
            )
        if binomial:
            return 0
    elif isinstance(value, Columns) and len(value.arrays) > 1:
        if not binomial or len(value.arrays) > 2:
            raise AblineError(
                f"The response {text} has {len(value.arrays)} columns. Only the binomial families take more "
                "than one, as cbind(successes, failures)."
            )
        successes, failures = map(rounded, value.arrays)
        if (negative := np.minimum(successes, failures) < 0).any():
            row = int(np.argmax(negative))
            before = f"The response {text} has {successes[row]:g} successes and {failures[row]:g} failures"
            raise RowError(int(batch.positions[row]), before, ". Neither can be negative.")
        return int((successes + failures == 0).sum())
    y = outcome(batch).y
    if not (allowed := distribution.allows(y)).all():
        row = int(np.argmin(allowed))
        mend = "For counts out of a total, write cbind(successes, failures); for" if binomial else "For"
        raise RowError(
            int(batch.positions[row]),
            f"The {distribution.name} family needs a response that is {distribution.support}, but {text} is "
            f"{y[row]:g}",
            f". {mend} such values, choose another family.",
        )
    return 0


def _without_empty_rows(sample: Sample) -> Sample:
    response = sample.design.variables[RESPONSE]
    if not isinstance(response, Call) or len(response.arguments) != 2:
        raise AblineError(f"{response.text} has rows with no successes and no failures. Remove them.")
    first, second = (node.text for node in response.arguments)
    weights = parse_expression(f"ifelse(({first}) + ({second}) == 0, 0, 1)")
    if given := sample.design.variables.get(WEIGHTS):
        weights = Chain((Group(given), weights), ("*",))
    return sample.relearn(weights=weights)
