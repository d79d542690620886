"""Comparing random terms: whether one model's lie within another's, and tests of dropping each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.layout import Layout
from abline.formula.parser import parse_expression
from abline.models.correlated.groups import lies_within, same_groups
from abline.models.mixed.terms import RandomTerm
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import listing

if TYPE_CHECKING:
    from abline.models.mixed.grouped import GroupedFit

BOUNDARY = "A variance cannot be negative, so the p-value of a test of one is too large, up to about twice."


def require_family_within(smaller: GroupedFit, larger: GroupedFit) -> None:
    """The Poisson is a negative binomial."""
    inner, outer = (fit.model.distribution for fit in (smaller, larger))
    if inner.link.name != outer.link.name or not isinstance(outer, type(inner)):
        kinds = listing(f"{own.name} ({own.link.name})" for own in (inner, outer))
        raise AblineError(
            f"The fits have different families or links, {kinds}, so they are not nested. Compare them "
            "by AIC."
        )


def require_random_terms_within(smaller: GroupedFit, larger: GroupedFit) -> None:
    """Each set of correlated effects must lie in the span of one of the larger's, on the same groups."""
    if inner := smaller.effects.strata:
        outer, (mine, theirs) = (
            larger.effects.strata,
            (fit.sample.collect("Comparing fits") for fit in (smaller, larger)),
        )
        if not (outer and lies_within(outer.groups.numbers(theirs), inner.groups.numbers(mine))):
            raise AblineError(
                "The models are not nested: the larger has no variance for each level of "
                f"{inner.groups.name}. Compare them by AIC."
            )
    others = list(_blocks(larger))
    for term, numbers, columns in _blocks(smaller):
        if not any(same_groups(numbers, theirs) and _spans(wider, columns) for _, theirs, wider in others):
            raise AblineError(
                f"The models are not nested: {larger.formula} has no random term that includes {term.text}. "
                "Compare them by AIC."
            )


def _blocks(fit: GroupedFit) -> Iterator[tuple[RandomTerm, np.ndarray, np.ndarray]]:
    batch = fit.sample.collect("Comparing fits")
    for factor in fit.effects.factors:
        numbers, columns = factor.groups.numbers(batch), factor.columns(batch)
        yield from ((block.term, numbers, columns[block.columns].T) for block in factor.blocks)


def _spans(wider: np.ndarray, columns: np.ndarray) -> bool:
    left = columns - wider @ np.linalg.lstsq(wider, columns)[0]
    return bool(np.linalg.norm(left) < 1e-7 * np.linalg.norm(columns))


def random_tests(fit: GroupedFit) -> Table:
    labels, found = [], []
    if not fit.estimation.converged:
        fit.refuse("tests of random terms", "it did not converge")
    fit = fit.like_its_reductions()
    for term in fit.parts.terms:
        others = [other for other in fit.parts.terms if other != term]
        for label, rest in _reductions(term, fit.sample.design.layouts[term.text]):
            labels.append(label)
            found.append(_refitted(fit, tuple(dict.fromkeys([*others, *rest]))))
    parameters, loglik = np.array(found).T
    df, statistic = (
        (fit.covariance_parameters - parameters).astype(int),
        np.maximum(2 * (fit.loglik - loglik), 0),
    )
    columns = {"term": labels, "loglik": loglik, "df": df, "statistic": statistic}
    return Table(
        columns | {"p_value": tails.chi_squared_tail(statistic, df)},
        title=f"Likelihood ratio tests of dropping each random effect, by {'REML' if fit.reml else 'ML'}",
        notes=[BOUNDARY],
        stars=True,
    )


def _reductions(term: RandomTerm, layout: Layout) -> Iterator[tuple[str, list[RandomTerm]]]:
    """What is left of the term without each slope that no interaction contains."""
    if len(layout.terms) + layout.intercept == 1:
        yield term.text, []
        return
    for slope in layout.terms:
        if not any(other.contains(slope) for other in layout.terms):
            kept = [str(int(layout.intercept)), *(other.label for other in layout.terms if other != slope)]
            yield f"{slope.label} in {term.text}", [replace(term, effects=parse_expression(" + ".join(kept)))]


def _refitted(fit: GroupedFit, terms: tuple[RandomTerm, ...]) -> tuple[int, float]:
    """The covariance parameters and log-likelihood with these random terms, on the same rows."""
    if not terms:
        return fit.without_random_terms()
    parts = {**fit.sample.specification.parts, **{term.text: term.effects for term in terms}}
    formula = " + ".join([str(fit.parts.fixed), *(term.text for term in terms)])
    reduced = replace(fit.model, formula=formula).fit(fit.sample.relearn(parts=parts))
    return reduced.covariance_parameters, reduced.loglik
