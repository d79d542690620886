"""Whether the responses of a generalised linear model scatter as its family says."""

from dataclasses import replace

import numpy as np
from scipy import special

from abline.diagnose.bad_rows import (
    AN_OUTCOME,
    ROWS_FOR_RANGES,
    ROWS_SHOWN,
    are_an_outcome,
    distinct,
    named_rows,
    row_values,
)
from abline.diagnose.conclusions import effect_of, quiet_refit
from abline.diagnose.excerpt import excerpt
from abline.diagnose.families.dispersion import dispersion_finding, repeats
from abline.diagnose.mends import Plot, WithCovariance, Without, refit
from abline.diagnose.patterns import LEVEL
from abline.formula.design import Batch
from abline.inference.covariance import HC
from abline.likelihood.families import Binomial, NegativeBinomial, Poisson
from abline.models.glm.fit import GlmFit
from abline.numerics import tails
from abline.results.finding import Finding, Mend
from abline.results.wording import number

MOST_ROUNDS = 3
MARGIN = 1.25  # on an estimated dispersion
SHIFT, GROSS = 0.25, 8.0  # standard errors that a row moves the fit, and standard deviations that it lies out


def outliers(fit: GlmFit) -> tuple[Finding, GlmFit]:
    """The finding, and the fit without its rows. The worst go first, since they distort the
    others' residuals.
    """
    method = "studentized deviance residuals, with a Bonferroni test"
    threshold = (
        f"p < {LEVEL} and the row moves the fit by {SHIFT} standard errors or lies {GROSS:g} deviations out"
    )
    rows, farthest, p_value = _worst_rows(fit)
    bad, cleaned = list[int](), fit
    for _ in range(MOST_ROUNDS):
        bad += rows
        other = quiet_refit(fit, bad) if rows else None
        if other is None or not other.maximum.regular or other.goodness.df_pearson < 3:
            break
        cleaned, rows = other, _worst_rows(other)[0]
    evidence = threshold, farthest, p_value
    if not bad:
        message = f"No row stands apart; the farthest is {number(abs(farthest), 2)} standard deviations out."
        return Finding("outlier", "clear", method, message, *evidence), fit
    some = excerpt(fit, ROWS_FOR_RANGES)
    if are_an_outcome(fit, some, np.isin(some.batch.positions, bad)):
        return Finding("outlier", "clear", method, AN_OUTCOME, *evidence), fit
    one, values = len(bad) == 1, row_values(fit, bad[:ROWS_SHOWN], np.array([], dtype=int))[0]
    message = f"{named_rows(fit, bad, values)} {'is' if one else 'are'} far from what the other rows predict."
    if cleaned is not fit:
        message += f" Without {'it' if one else 'them'}, {effect_of(fit, cleaned)}"
    advice = "Check the values against the source. If they are real, report both fits:"
    call = Without(bad, "outlier") if cleaned is not fit else Plot("influence")
    return Finding("outlier", "concern", method, message, *evidence, bad, remedy=advice, mend=call), cleaned


def _worst_rows(fit: GlmFit) -> tuple[list[int], float, float]:
    """The outliers among the largest residuals, the largest residual, and its p-value."""
    batch, goodness = excerpt(fit, 1).batch, fit.goodness
    deletion, df = fit.deletion(batch), goodness.df_pearson - 1
    student = np.nan_to_num(deletion["student_residual"], posinf=1e9, neginf=-1e9)
    frequency = repeats(fit, batch)
    spread = np.ones(len(batch))
    if not fit.distribution.free_dispersion:  # or overdispersion would make outliers of many rows
        usual = fit.sample.total(
            lambda batch: np.sum(fit.deviance_residual(batch) ** 2 / repeats(fit, batch))
        )
        own = np.nan_to_num(deletion["std_residual"]) ** 2 / frequency
        spread = np.maximum((usual - own) / df, 1.0) if not goodness.binary else spread
        student = student / np.sqrt(frequency * spread)
    if isinstance(fit.distribution, Poisson) and not fit.goodness.fractional:
        student = np.sign(student) * np.minimum(np.abs(student), _in_long_tails(fit, batch, frequency))
    sizes = np.abs(student)
    p_values = np.minimum(
        tails.two_sided(sizes, df if spread.max() > 1 else np.min(fit.estimation.estimates.df) - 1)
        * (df + 1),
        1,
    )
    moves = np.sqrt(np.nan_to_num(deletion["cooks_d"]) * goodness.rank / spread)
    flagged = (p_values < LEVEL) & ((moves > SHIFT) | (sizes > GROSS)) & (sizes > 0.7 * sizes.max())
    order, worst = np.argsort(-sizes, kind="stable"), int(np.argmax(sizes))
    return distinct(batch.positions[order[flagged[order]]]), float(student[worst]), float(p_values[worst])


def _in_long_tails(fit: GlmFit, batch: Batch, frequency: np.ndarray) -> np.ndarray:
    """How far out each count is, in normal deviations, if its variance is a multiple of its mean.

    Such counts have a negative binomial's tail, which is far longer than the deviance residual supposes.
    """
    y, mean = fit.observed(batch), np.maximum(fit.mean(batch), 1e-10)
    own = np.minimum(frequency * (y - mean) ** 2 / mean, fit.goodness.pearson)
    excess = (fit.goodness.pearson - own) / (fit.goodness.df_pearson - 1) - 1
    if isinstance(fit.distribution, NegativeBinomial) or excess.max() <= 0:
        return np.full(len(y), np.inf)
    excess = np.maximum(excess, 1e-3) * MARGIN
    tail = special.betainc(np.maximum(y, 1), mean / excess, excess / (1 + excess))
    return np.where(y > mean, -special.ndtri(np.clip(tail, 1e-300, 0.5)), np.inf)


def overdispersion(fit: GlmFit, cleaned: GlmFit) -> Finding:
    found, distribution = dispersion_finding(fit, cleaned), fit.distribution
    if found.status != "concern":
        return found
    found = replace(found, values={"overdispersed": True})
    if fit.covariance.robust:
        message = f"{found.message}, but the {fit.covariance.name} standard errors allow for it."
        return replace(found, status="clear", message=message)
    call: Mend
    if isinstance(distribution, NegativeBinomial):
        advice, call = "Use standard errors that allow for it:", WithCovariance(HC("HC3"))
    elif isinstance(distribution, Binomial):
        advice, call = "Estimate the dispersion:", refit(fit, family="quasibinomial")
    elif fit.goodness.fractional:
        advice, call = "Estimate the dispersion:", refit(fit, family="quasipoisson")
    else:
        advice = "Use a distribution with more spread:"
        call = refit(fit, family="negative_binomial")
    growth = number(found.statistic**0.5, 2)
    message = f"{found.message}, so the standard errors should be about {growth} times as large."
    return replace(found, message=message, remedy=advice, mend=call)
