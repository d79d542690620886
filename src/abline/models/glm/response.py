"""The response of a generalised model: numbers, booleans, two levels, or cbind(successes, failures)."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from abline.data.columns import Labels
from abline.data.source import Source
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, WEIGHTS, Batch, Design, RowError
from abline.formula.parser import parse_expression
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Chain, Group
from abline.formula.values import Columns
from abline.likelihood.families import Binomial, Distribution
from abline.likelihood.loss import Outcome
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError
from abline.results.wording import count, listing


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


def learn_sample(specification: Specification, source: Source, distribution: Distribution) -> Sample:
    """A cached Sample whose response suits the distribution.

    Rows of no trials are left out, as of zero weight.
    """
    sample, empty = Sample.learn_while(
        replace(specification, response="any"),
        source,
        partial(_checked, distribution=distribution),
        add,
        hold=True,
    )
    kind, response = sample.design.kinds[RESPONSE], sample.design.response
    if isinstance(kind, Factor) and not kind.logical and len(kind.levels) != 2:
        mend = (
            f" Name the success, as in I({response} == {kind.levels[-1]!r}), or use multinomial or ordinal."
        )
        raise AblineError(
            f"The response {response} has {count(len(kind.levels), 'level')} "
            f"({listing(map(repr, kind.levels))}), but a binomial model needs "
            f"two.{mend if len(kind.levels) > 2 else ''}"
        )
    return _without_empty_rows(sample).cached() if empty else sample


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
