"""Whether the responses of a generalised linear model scatter as its family says: outliers,
overdispersion.
"""

from dataclasses import replace

import numpy as np

from abline.diagnose.bad_rows import ROWS_SHOWN, named_rows, row_values
from abline.diagnose.calls import model_call, without_call
from abline.diagnose.conclusions import effect_of, quiet_refit
from abline.diagnose.excerpt import excerpt
from abline.diagnose.general import skipped
from abline.diagnose.patterns import LEVEL
from abline.formula.design import Batch
from abline.models.glm.families import Binomial, NegativeBinomial
from abline.models.glm.fit import GlmFit
from abline.models.glm.response import outcome
from abline.numerics import tails
from abline.results.finding import Finding
from abline.results.wording import number

DISPERSION = 1.25
MOST_ROUNDS = 3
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
        refit = quiet_refit(fit, bad) if rows else None
        if not isinstance(refit, GlmFit) or not refit.record.regular or refit.record.df_pearson < 3:
            break
        cleaned, rows = refit, _worst_rows(refit)[0]
    evidence = threshold, farthest, p_value
    if not bad:
        message = f"No row stands apart; the farthest is {number(abs(farthest), 2)} standard deviations out."
        return Finding("outlier", "clear", method, message, *evidence), fit
    one, values = len(bad) == 1, row_values(fit, bad[:ROWS_SHOWN], np.array([], dtype=int))[0]
    message = f"{named_rows(fit, bad, values)} {'is' if one else 'are'} far from what the other rows predict."
    if cleaned is not fit:
        message += f" Without {'it' if one else 'them'}, {effect_of(fit, cleaned)}"
    advice = "Check the values against the source. If they are real, report both fits:"
    call = without_call(bad, "outlier") if cleaned is not fit else 'fit.plot("influence")'
    return Finding("outlier", "concern", method, message, *evidence, bad, advice=advice, call=call), cleaned


def _worst_rows(fit: GlmFit) -> tuple[list[int], float, float]:
    """The outliers among the largest residuals, the largest residual, and its p-value."""
    batch, record = excerpt(fit, 1).batch, fit.record
    deletion, df = fit.deletion(batch), record.df_pearson - 1
    student, frequency = (
        np.nan_to_num(deletion["student_residual"], posinf=1e9, neginf=-1e9),
        _frequency(fit, batch),
    )
    spread = np.ones(len(batch))
    if not fit.distribution.free_dispersion:  # or overdispersion would make outliers of many rows
        usual = fit.sample.total(
            lambda batch: np.sum(fit.deviance_residual(batch) ** 2 / _frequency(fit, batch))
        )
        own = np.nan_to_num(deletion["std_residual"]) ** 2 / frequency
        spread = np.maximum((usual - own) / df, 1.0) if not record.binary else spread
        student = student / np.sqrt(frequency * spread)
    sizes = np.abs(student)
    p_values = np.minimum(
        tails.two_sided(sizes, df if spread.max() > 1 else record.df_dispersion - 1) * (df + 1), 1
    )
    moves = np.sqrt(np.nan_to_num(deletion["cooks_d"]) * record.rank / spread)
    flagged = (p_values < LEVEL) & ((moves > SHIFT) | (sizes > GROSS)) & (sizes > 0.7 * sizes.max())
    order, worst = np.argsort(-sizes, kind="stable"), int(np.argmax(sizes))
    return batch.positions[order[flagged[order]]].tolist(), float(student[worst]), float(p_values[worst])


def _frequency(fit: GlmFit, batch: Batch) -> np.ndarray:
    """The part of each weight that stands for repeated rows, and does not make the response more precise."""
    response, record = outcome(batch), fit.record
    repeats = not record.fractional
    if isinstance(fit.distribution, Binomial):
        repeats = record.binary or response.trials is not None
    return batch.weights if repeats and batch.weights is not None else np.ones(len(batch))


def dispersion_test(fit: GlmFit) -> tuple[float, float]:
    """The ratio of the variance to the family's, and its p-value.

    This is Farrington's (1996) form of Pearson's statistic, whose variance is known even for small means.
    """
    distribution = fit.distribution
    bend = -1.0 if isinstance(distribution, Binomial) else 1 / getattr(distribution, "theta", np.inf)  # V''/2

    def sums(batch: Batch) -> tuple[float, float, float]:
        response, mean = outcome(batch), fit.mean(batch)
        size, variance = response.prior / _frequency(fit, batch), distribution.variance(mean)
        used = variance * size > 1e-6
        residual, room = (response.y - mean)[used], np.maximum(1 + bend / size[used], 0)
        terms = (size[used] * residual**2 - distribution.variance_slope(mean[used]) * residual) / variance[
            used
        ] - 1
        leverage = fit.working(batch).leverage(fit.estimates.basis)[used]
        return float(terms.sum()), float(room @ leverage), float(room.sum())

    excess, spent, room = fit.sample.total(sums)
    if room - spent < 1:
        return np.nan, np.nan
    statistic = max(excess + room, 0.0)
    return statistic / (room - spent), float(tails.chi_squared_tail(statistic, room - spent))


def overdispersion(fit: GlmFit, cleaned: GlmFit) -> Finding:
    code, distribution = "overdispersion", fit.distribution
    if fit.record.binary:
        return skipped(
            code, "Single trials cannot be overdispersed. If the rows come in groups, use cluster=."
        )
    method, threshold = (
        "Pearson's statistic over its degrees of freedom",
        f"p < {LEVEL} and it is {DISPERSION} or more",
    )
    if distribution.free_dispersion:
        message = f"The standard errors allow for a dispersion of {number(fit.dispersion, 3)}."
        return Finding(code, "clear", method, message, threshold, fit.dispersion)
    ratio, p_value = dispersion_test(cleaned)
    if np.isnan(ratio):
        return skipped(code, "Too few rows have more than one trial, or a mean above zero.")
    message = f"The variance is {number(ratio, 3)} times what the {distribution.name} family allows"
    clear = Finding(
        code, "clear", f"{method}, in Farrington's form", f"{message}.", threshold, ratio, p_value
    )
    if p_value >= LEVEL or ratio < DISPERSION:
        return clear
    if fit.choice:
        return replace(clear, message=f"{message}, but the {fit.estimates.covariance} allow for it.")
    if isinstance(distribution, NegativeBinomial):
        advice, call = "Use standard errors that allow for it:", 'fit.with_vcov("HC3")'
    elif isinstance(distribution, Binomial):
        advice, call = "Estimate the dispersion:", model_call(fit, family="quasibinomial")
    elif fit.record.fractional:
        advice, call = "Estimate the dispersion:", model_call(fit, family="quasipoisson")
    else:
        advice = 'Use family="quasipoisson", which keeps the estimates, or a distribution with more spread:'
        call = model_call(fit, family="negative_binomial")
    message += f", so the standard errors should be about {number(ratio**0.5, 2)} times as large."
    return replace(clear, status="concern", message=message, advice=advice, call=call)
