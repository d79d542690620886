"""Whether a generalised linear model has the right mean: missing curves, and calibration."""

from dataclasses import replace

import numpy as np

from abline.data.source import Source
from abline.diagnose import patterns
from abline.diagnose.excerpt import EXCERPT_ROWS, Excerpt, excerpt, extract
from abline.diagnose.formulas import curved_formulas, oddness
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, refit, spelt
from abline.diagnose.patterns import LEVEL
from abline.diagnose.trial import MOST_COLUMNS, Trial, trial_of
from abline.likelihood.families import NegativeBinomial
from abline.models.glm.calibration import groups_of
from abline.models.glm.fit import GlmFit
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import listing, number

SHARE, BINARY_SHARE = 0.02, 0.005  # of the residual variance, most of which a binary response always keeps


def nonlinearity(fit: GlmFit, cleaned: GlmFit) -> tuple[Finding, GlmFit | None]:
    """The finding, and a mended fit to an excerpt if it is a concern.

    Score tests find the likeliest curve or interaction; it counts only if a fit that has it is better.
    """
    code, least = "nonlinearity", BINARY_SHARE if fit.goodness.binary else SHARE
    if fit.goodness.rank > MOST_COLUMNS:
        return skipped(code, f"The model has more than {MOST_COLUMNS} columns."), None
    rows = _informative_rows(cleaned)
    trial = _working_trial(cleaned, rows) if rows.drawn.sum() > fit.goodness.rank + 4 else None
    pattern = "Too few rows are informative." if trial is None or trial.exact else patterns.curvature(trial)
    if isinstance(pattern, str):
        return skipped(code, pattern), None
    method = (
        "score tests of added curves and interactions, Bonferroni-adjusted, confirmed by a likelihood ratio"
    )
    evidence = (
        f"p < {LEVEL} and one explains {100 * least:g}% of the deviance",
        pattern.statistic,
        pattern.p_value,
    )
    clear = Finding(code, "clear", method, "No missing curve or interaction was found.", *evidence)
    if pattern.p_value >= LEVEL or not set(pattern.terms) <= set(fit.sample.design.layout.kinds):
        return clear, None
    sample = _in_memory(cleaned, rows)
    base = _fitted(sample, cleaned)
    fits = [_fitted(sample, cleaned, formula) for formula in curved_formulas(fit, pattern)]
    better = [
        other
        for other in fits
        if base and other and _p_of_gain(base, other, pattern.inflation) < LEVEL / (len(fits) + 4)
    ]
    if base is None or not better:
        return clear, None
    scale = max(min(map(deviance_scale, better)), 1e-300)
    best = min(
        better,
        key=lambda f: (
            f.estimation.deviance / scale + f.goodness.rank * np.log(f.sample.census.used) + oddness(f)
        ),
    )
    if (share := 1 - best.estimation.deviance / base.estimation.deviance) < least:
        return clear, None
    link, added = fit.distribution.link.name, best.goodness.rank - base.goodness.rank
    what = f"On the {link} scale the relation with {listing(pattern.terms) or 'the predictors'} is curved"
    if pattern.shape == "interaction":
        what = "The effect of {} depends on {}".format(*pattern.terms)
    elif pattern.shape == "factor":
        what = f"The values of {pattern.terms[0]} act like categories, and not like amounts"
    return replace(
        clear,
        status="concern",
        message=f"{what}, so the fitted means are too high in some ranges and too low in others.",
        terms=pattern.terms,
        values={
            "gain": (base.estimation.deviance - best.estimation.deviance) / scale
            - added * np.log(len(rows.batch))
        },
        remedy=f"This formula lowers the deviance by {100 * share:.2g}%:",
        mend=refit(fit, best.formula),
    ), best


def calibration(fit: GlmFit, cleaned: GlmFit) -> Finding:
    """A score test of adding the groups to the model. Unlike Hosmer and Lemeshow's, it allows
    for the fitting.
    """
    code, groups, goodness = "calibration", groups_of(cleaned), cleaned.goodness
    deviations = np.sqrt(np.where(groups.variance > 1e-12 * groups.variance.max(), groups.variance, np.inf))
    if fit.distribution.discrete:  # too few events for the normal approximation
        deviations[groups.variance < 3] = np.inf
    values, vectors = np.linalg.eigh(groups.covariance / np.outer(deviations, deviations))
    free = values > 0.05
    if not free.any() or goodness.df_pearson < free.sum() + 4:
        return skipped(
            code, "The model fits each group of fitted values by construction, or the rows are too few."
        )
    statistic = float(np.sum((groups.residual / deviations @ vectors[:, free]) ** 2 / values[free]))
    df, least = int(free.sum()), BINARY_SHARE if goodness.binary else SHARE
    total = goodness.pearson / cleaned.dispersion
    noise = (total - statistic) / (goodness.df_pearson - df)
    if goodness.binary:
        weight = float(groups.weight.sum())
        statistic, share = statistic / _weight_effect(cleaned, weight), statistic / weight
        p_value = float(tails.chi_squared_tail(statistic, df))
    else:  # against the scatter that is left, so that overdispersion is not mistaken for this
        share, statistic = (
            statistic / total,
            statistic / max(noise, 1e-9 if fit.distribution.free_dispersion else 1),
        )
        p_value = float(tails.f_tail(statistic / df, df, goodness.df_pearson - df))
    clear = Finding(
        code,
        "clear",
        f"score test of observed against fitted means in {len(deviations)} groups",
        "No marked gap between the observed and the fitted means was found.",
        f"p < {LEVEL} and the gaps are {100 * least:g}% of the residual variance",
        statistic,
        p_value,
    )
    if p_value >= LEVEL or share < least:
        return clear
    if fit.covariance.dependent_rows:
        return skipped(code, "This test takes the rows for independent, and they are not.")
    worst = int(np.argmax(np.abs(groups.residual / deviations)))
    message = (
        f"The fitted means are off: where they average {number(groups.expected[worst], 3)}, the responses "
        f"average {number(groups.observed[worst], 3)}."
    )
    advice = "Look at the shape, and add a curve or an interaction:"
    return replace(clear, status="concern", message=message, remedy=advice, mend=Plot("calibration"))


def _weight_effect(fit: GlmFit, weight: float) -> float:
    """How much sampling weights inflate a chi-squared; for frequencies this errs on the safe side."""
    return (
        fit.sample.total(lambda batch: len(batch) if batch.weights is None else batch.weights @ batch.weights)
        / weight
    )


def _informative_rows(fit: GlmFit) -> Excerpt:
    rows = excerpt(fit, EXCERPT_ROWS)
    if fit.separation is None:
        return rows
    kept = np.flatnonzero(~fit.separated(rows.batch))
    return Excerpt(rows.batch.take(kept), rows.drawn[kept], rows.total - fit.separation.rows, rows.ordered)


def _working_trial(fit: GlmFit, rows: Excerpt) -> Trial:
    """The weighted regression of the last step of scoring, in which F tests are score tests."""
    working = fit.working(rows.batch)
    weights = np.maximum(working.weights, 1e-200)  # type: ignore[arg-type]
    x = fit.estimates.basis.whiten(working.matrix)
    return Trial(trial_of(fit, rows).subject, x, working.scores / weights, np.sqrt(weights), rows.drawn)


def _in_memory(fit: GlmFit, rows: Excerpt) -> Source:
    return extract(fit, rows.batch.positions[rows.drawn])


def _fitted(rows: Source, like: GlmFit, plain: str = "") -> GlmFit | None:
    """A regular fit with these ordinary terms, with θ held so that deviances compare."""
    family = like.distribution
    options: dict[str, object] = {"link": family.link.name, "frequency": None, "max_iterations": 25}
    if isinstance(family, NegativeBinomial):
        options |= {"theta": family.theta} if np.isfinite(family.theta) else {"family": "poisson"}
    try:
        other = like.model.changed(like.model.with_fixed_terms(plain or spelt(like)), options).fit_to(rows)
    except AblineError:
        return None
    return other if other.maximum.regular and not other.separation and other.goodness.df_pearson > 1 else None


def deviance_scale(fit: GlmFit) -> float:
    """The dispersion by which to judge a fall in deviance, whatever the family assumes."""
    goodness = fit.goodness
    if goodness.binary:
        weight = fit.sample.total(lambda batch: len(batch) if batch.weights is None else batch.weights.sum())
        return _weight_effect(fit, weight)
    return max(goodness.pearson / goodness.df_pearson, 0.0 if fit.distribution.free_dispersion else 1.0)


def _p_of_gain(base: GlmFit, other: GlmFit, inflation: float) -> float:
    df, gain = (
        max(other.goodness.rank - base.goodness.rank, 1),
        base.estimation.deviance - other.estimation.deviance,
    )
    return float(
        tails.f_tail(
            gain / df / inflation / max(deviance_scale(other), 1e-300), df, other.goodness.df_pearson
        )
    )
