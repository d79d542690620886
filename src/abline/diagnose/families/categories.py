"""The checks of a fit of several outcomes."""

from dataclasses import replace
from typing import cast

import numpy as np

from abline.data.source import Source
from abline.diagnose import patterns
from abline.diagnose.bad_rows import influence_finding
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt, extract
from abline.diagnose.formulas import curved_formulas
from abline.diagnose.general import collinearity, missing_rows, separation, skipped
from abline.diagnose.mends import refit, spelt
from abline.diagnose.patterns import LEVEL
from abline.diagnose.symptoms import as_symptom
from abline.diagnose.trial import MOST_COLUMNS, subject_of
from abline.formula.design import MAIN, WEIGHTS
from abline.models.categories.fit import CategoryFit
from abline.models.categories.ordinal import OrdinalFit
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.finding import Finding

SHARE = 0.005  # of the deviance, most of which an outcome always keeps
MOST_TERMS, MOST_PAIRS = 20, 200


def findings(fit: CategoryFit) -> list[Finding]:
    found, codes = [separation(fit)], ["nonlinearity", "influence"]
    if isinstance(fit, OrdinalFit):
        codes.insert(1, "proportional_odds")
    if not fit.estimation.converged:
        message, more = (
            "The fit did not converge, so there are no standard errors.",
            10 * fit.maximum.problem.max_iterations,
        )
        remedy, mend = "Simplify the model, or go on:", refit(fit, max_iterations=more)
        found.append(Finding("convergence", "concern", "Newton's method", message, remedy=remedy, mend=mend))
    if fit.separation or not fit.estimation.converged:
        found += [skipped(code, "The fit is not at a finite maximum.") for code in (*codes, "collinearity")]
        return [*found, missing_rows(fit)]
    rows = excerpt(fit, EXCERPT_ROWS)
    table = extract(fit, rows.batch.positions[rows.drawn])
    base = fit if rows.whole else _fitted(fit, table, spelt(fit))
    if base is None or len(fit.estimates.names) > MOST_COLUMNS:
        reason = "The model has too many coefficients, or too rare outcomes, to try others beside it."
        found += [skipped(code, reason) for code in codes[:-1]]
    else:
        found.append(curve := _nonlinearity(fit, base, table))
        if isinstance(base, OrdinalFit):
            found.append(
                as_symptom(_proportional_odds(fit, base), curve.code if curve.status == "concern" else "")
            )
    return [*found, influence_finding(fit, rows), collinearity(fit), missing_rows(fit)]


def _fitted(like: CategoryFit, table: Source, formula: str) -> CategoryFit | None:
    options = {"frequency": None, "levels": like.outcomes}
    try:
        other = like.model.changed(formula, options).fit_to(table)
    except AblineError:
        return None
    return (
        other
        if other.estimation.converged and not other.separation and other.outcomes == like.outcomes
        else None
    )


def _design_effect(fit: CategoryFit) -> float:
    """How much the weights inflate a chi-squared."""
    if WEIGHTS not in fit.sample.design.variables:
        return 1.0
    return fit.sample.total(lambda batch: batch[WEIGHTS] @ batch[WEIGHTS]) / fit.totals.sum()


def _nonlinearity(fit: CategoryFit, base: CategoryFit, table: Source) -> Finding:
    """Score tests find the likeliest curve or interaction; it counts only if a fit that has it is better."""
    tried, scale = _score_tests(base), _design_effect(base)
    if not tried:
        return skipped(
            "nonlinearity",
            "No predictor has enough values to show a curve, and there is no interaction to add.",
        )
    p_values = [float(tails.chi_squared_tail(pattern.statistic / scale, df)) for pattern, df in tried]
    pattern, p_value = tried[int(np.argmin(p_values))][0], min(min(p_values) * len(tried), 1.0)
    method = (
        "score tests of added curves and interactions, Bonferroni-adjusted, confirmed by a likelihood ratio"
    )
    threshold = f"p < {LEVEL} and one explains {100 * SHARE:g}% of the deviance"
    clear = Finding(
        "nonlinearity",
        "clear",
        method,
        "No missing curve or interaction was found.",
        threshold,
        pattern.statistic / scale,
        p_value,
    )
    if p_value >= LEVEL:
        return clear
    if fit.covariance.dependent_rows:
        return skipped("nonlinearity", "This test takes the rows for independent, and they are not.")
    fits = [other for formula in curved_formulas(base, pattern) if (other := _fitted(fit, table, formula))]
    penalty = np.log(base.sample.census.used)
    best = min(
        fits, key=lambda own: own.estimation.deviance / scale + own.maximum.frame.rank * penalty, default=base
    )
    gain, df = (
        base.estimation.deviance - best.estimation.deviance,
        best.maximum.frame.rank - base.maximum.frame.rank,
    )
    if gain < SHARE * base.estimation.deviance or tails.chi_squared_tail(gain / scale, max(df, 1)) >= LEVEL:
        return clear
    what = f"The relation with {pattern.terms[0]} is curved"
    if pattern.shape == "interaction":
        what = "The effect of {} depends on {}".format(*pattern.terms)
    return replace(
        clear,
        status="concern",
        message=f"{what}, so the fitted probabilities are too high in some ranges and too low in others.",
        terms=pattern.terms,
        remedy=f"This formula lowers the deviance by {100 * gain / base.estimation.deviance:.2g}%:",
        mend=refit(fit, best.formula),
    )


def _score_tests(fit: CategoryFit) -> list[tuple[patterns.Pattern, int]]:
    """For each candidate: U' I⁻¹ U of adding its columns wherever the model's own are."""
    rows = excerpt(fit, fit.sample.census.used)
    working, basis = fit.working(rows.batch), fit.estimates.basis
    own = [k for k, part in enumerate(fit.predictor.loss.parts) if part == MAIN]
    weighted = np.einsum("jkn,knr->jnr", working.weights[own], basis.whiten(working.matrix))
    subject = subject_of(fit, rows, np.zeros(len(rows.batch)))
    tried = []
    for terms, shape, columns in [
        *patterns.curves(subject, rows.drawn),
        *patterns.interactions(subject, patterns.pairs_of(subject)[:MOST_PAIRS]),
    ]:
        if not terms:
            continue
        score = (working.scores[own] @ columns).ravel()
        across = (columns.T @ weighted).reshape(len(score), -1)
        whole = np.block([[(columns.T * working.weights[j, k]) @ columns for k in own] for j in own])
        values, vectors = np.linalg.eigh(whole - across @ across.T)
        if (free := values > 1e-8 * np.abs(whole).max()).any():
            statistic = float(np.square(score @ vectors[:, free]) @ (1 / values[free]))
            pattern = patterns.Pattern(
                statistic, np.nan, np.nan, True, terms=terms, shape=shape, df=columns.shape[1] + 1
            )
            tried.append((pattern, int(free.sum())))
    return tried


def _proportional_odds(fit: CategoryFit, base: OrdinalFit) -> Finding:
    code, terms = "proportional_odds", base.sample.design.layout.terms[:MOST_TERMS]
    if len(base.outcomes) < 3 or not terms:
        return skipped(code, "That needs three outcomes and a predictor.")
    scale = 1.0 if base.covariance.robust else _design_effect(base)
    tests = {term.label: base.parallel_test([term.label]) for term in terms}
    p_values = {
        label: test.p_value
        if scale == 1
        else float(tails.chi_squared_tail(test.statistic / scale, cast(float, test.df)))
        for label, test in tests.items()
        if not np.isnan(test.statistic)
    }
    if not p_values:
        return skipped(code, "The rows are too few to give each threshold its own slope.")
    worst = min(p_values, key=p_values.__getitem__)
    p_value, statistic = min(p_values[worst] * len(p_values), 1.0), tests[worst].statistic / scale
    method = f"{tests[worst].method} of a slope for each threshold, term by term, Bonferroni-adjusted"
    threshold = f"p < {LEVEL}"
    if not base.covariance.robust:
        threshold += f" and the gain is {100 * SHARE:g}% of the deviance"
    message = "No term was found whose effect differs much between the thresholds."
    clear = Finding(code, "clear", method, message, threshold, statistic, p_value)
    if p_value >= LEVEL or (
        not base.covariance.robust and tests[worst].statistic < SHARE * base.estimation.deviance
    ):
        return clear
    return replace(
        clear,
        status="concern",
        message=f"The effect of {worst} is not the same at every threshold, so its one coefficient is an "
        "average, and the fitted probabilities of some outcomes are off.",
        terms=[worst],
        remedy="fit.proportional_odds() tests each term. To give each outcome its own coefficients:",
        mend=refit(fit, verb="multinomial", levels=list(fit.outcomes)),
    )
