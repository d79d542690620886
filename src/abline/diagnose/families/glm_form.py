"""Whether a generalised linear model lacks an offset, has too many zeros, or has the wrong link."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from abline.data.columns import Numbers
from abline.diagnose.alike import Residuals, follows_the_response
from abline.diagnose.case import Case
from abline.diagnose.families.glm_mean import deviance_scale
from abline.diagnose.mends import refit, spelt
from abline.diagnose.trial import MOST_COLUMNS
from abline.formula.syntax import quoted
from abline.likelihood.families import NegativeBinomial, Poisson
from abline.models.glm.fit import GlmFit
from abline.numerics import tails
from abline.numerics.standardise import standardised
from abline.results.finding import Finding
from abline.results.wording import number

LEVEL = 0.004
DECISIVE, GAIN_A_ROW, LINK_GAIN_A_ROW = 10.0, 0.01, 0.005  # in deviance, over the dispersion
NEAR_ONE, FAR_FROM_ONE, VAGUE = 0.15, 0.4, 0.3
LEAST_SPREAD = 0.1  # in logarithms; a power of a nearly constant column is only a straight line in it
CHARGE = 7.0  # in deviance, for a chance of zeros


def findings(case: Case, curve: Finding | None) -> list[Finding]:
    fit = case.fit
    if not isinstance(fit, GlmFit) or fit.is_linear or not fit.maximum.regular or fit.separation:
        return []
    rival = cast(float, curve.values.get("gain", 0.0)) if curve else 0.0  # even if it was put off
    counted = isinstance(fit.distribution, Poisson)
    found = [_exposure(case, fit)] if counted and fit.distribution.link.name == "log" else []
    return [*found, *([_excess_zeros(case, fit, rival)] if counted else []), _link(case, fit, rival)]


def _exposure(case: Case, fit: GlmFit) -> Finding:
    method = "the coefficient of the logarithm of each unused positive column, Bonferroni-adjusted"
    threshold = f"it is near 1, and differs from 0 at p < {LEVEL}"
    clear = Finding("exposure", "clear", method, "No unused column was found to act as an offset.", threshold)
    if fit.sample.design.offsets:
        return replace(clear, message="The model has an offset.")
    y = fit.observed(case.batch)
    sizes = {
        name: column.values
        for name, column in case.unused.items()
        if isinstance(column, Numbers) and column.unit == "number" and _could_be_exposure(column.values, y)
    }
    logs = {name: np.log(np.maximum(own, own[own > 0].min())) for name, own in sizes.items()}
    if not logs or len(fit.sample.design.layout.names) > MOST_COLUMNS:
        return clear
    x = case.batch.x.to_array()
    residual, basis, scale = _last_step(case, fit)
    scores = {}
    for name, values in logs.items():
        left = values * scale - basis @ (values * scale @ basis)
        if left @ left > 1e-9 * len(left):
            scores[name] = float(left @ residual / np.sqrt(left @ left) / np.std(residual))
    least = tails.critical(1 - LEVEL / len(logs), np.inf)
    for name in sorted((name for name in scores if scores[name] > least), key=lambda name: -scores[name])[:3]:
        term, idle = f"log({quoted(name)})", ""
        if not sizes[name].all():
            term = f"log(pmax({quoted(name)}, {1e-4 * np.exp(logs[name].min()):.1g}))"
            idle = f" Rows where {name} is 0 have no counts, and tell nothing."
        free = case.tried(refit(fit, f"{case.formula} + {term}"))
        if not isinstance(free, GlmFit) or case.small is None:
            continue
        ratio = free.goodness.pearson / free.goodness.df_pearson
        added = next(own for own in free.estimates.names if own not in case.small.estimates.names)
        slope, se = (
            free.coef[added],
            free.se[added] * (1 if free.distribution.free_dispersion else max(ratio, 1) ** 0.5),
        )
        mend = refit(fit, f"{case.formula} + offset({term})")
        # A column that was worked out from the counts would leave them less scatter than chance does.
        if 1 - slope > 2 * se and follows_the_response(logs[name][:, None], x, y):
            continue
        if (
            ratio < 1 - 3 * (2 / free.goodness.df_pearson) ** 0.5
            or se > VAGUE
            or abs(slope - 1) > np.clip(3 * se, NEAR_ONE, FAR_FROM_ONE)
            or not case.tried(mend)
        ):
            continue
        return replace(
            clear,
            status="concern",
            message=f"{fit.sample.design.response} grows in proportion to {name} (a power of {slope:.2f}), "
            f"which the model does not have. It may be comparing sizes, and not rates.{idle}",
            statistic=slope,
            p_value=min(float(tails.two_sided(scores[name], np.inf)) * len(logs), 1.0),
            terms=[name],
            remedy=f"If {name} is how long or how many were at risk, and no result of the counts, model the "
            "rate. Effects are then those for each unit of it:",
            mend=mend,
        )
    return clear


def _could_be_exposure(values: np.ndarray, y: np.ndarray) -> bool:
    """It may be 0 in some rows without counts. If it is in most of them, it follows from the counts."""
    idle = values == 0
    if not (values >= 0).all() or y[idle].any() or 2 * idle.sum() > np.sum(y == 0):
        return False
    return not _numbers_the_rows(values) and bool(np.std(np.log(values[~idle])) >= LEAST_SPREAD)


def _numbers_the_rows(values: np.ndarray) -> bool:
    """Whole numbers that count up by one, as those of rows, or of the units that they are sorted by, do."""
    if (values % 1).any():
        return False
    distinct = np.unique(values)
    one_each = len(distinct) == len(values) and np.mean(np.diff(distinct) == 1) >= 0.8
    return bool(one_each or (len(distinct) > 30 and np.isin(np.diff(values), (0, 1)).all()))


def _excess_zeros(case: Case, fit: GlmFit, rival: float) -> Finding:
    """`rival` is the gain of the best curve, whose absence makes zeros where the mean is too high."""
    method = "zeros against their expected number, and the likelihood of a model that adds zeros"
    threshold = f"that model gains {CHARGE:g} in deviance over the negative binomial"
    message = "No more zeros were found than a Poisson or negative binomial model gives."
    clear = Finding("excess_zeros", "clear", method, message, threshold)
    family = fit.distribution
    if family.free_dispersion or fit.goodness.fractional:
        return replace(clear, message="The fit assumes a mean and a variance, and no number of zeros.")
    y, mean = fit.observed(case.batch), fit.mean(case.batch)
    theta = family.theta if isinstance(family, NegativeBinomial) else np.inf
    chances = np.exp(-mean if np.isinf(theta) else -theta * np.log1p(mean / theta))
    zeros, expected = int((y == 0).sum()), float(chances.sum())
    clear = replace(clear, statistic=zeros / max(expected, 1e-300))
    if zeros < 5 or zeros - expected < (2 if np.isinf(theta) else 0) * np.sqrt(chances @ (1 - chances)):
        return clear
    if getattr(fit, "curves", ()) or fit.sample.design.absorbed:
        return replace(clear, status="skipped", message="There is no such model with added zeros to compare.")

    def deviance(verb: str, **options: object) -> float:
        other = case.tried(refit(fit, spelt(fit), verb, **options))
        return -2 * other.glance()["loglik"] if other else np.inf

    plain = min(deviance("glm", family="negative_binomial"), -2 * (case.small or fit).glance()["loglik"])
    inflated = {
        name: deviance("zero_inflated", family=name, zero="~ 1") for name in ("poisson", "negative_binomial")
    }
    best = "negative_binomial" if inflated["negative_binomial"] < inflated["poisson"] - 2 else "poisson"
    varying = deviance("zero_inflated", family=best) + np.log(len(y)) * (fit.estimates.basis.rank - 1)
    if (gain := plain - min(inflated[best], varying)) < max(CHARGE, GAIN_A_ROW * len(y)):
        return clear
    if gain < rival:
        return clear.put_off("the missing curve")
    message = (
        f"{zeros / len(y):.0%} of the counts are 0, where the fit expects {expected / len(y):.0%}, and more "
        "spread alone does not account for them."
    )
    if fit.covariance.robust:
        return replace(
            clear, message=f"{message} The {fit.covariance.name} standard errors hold all the same."
        )
    mend = case.first_sound(
        *(refit(fit, spelt(fit), "zero_inflated", family=best, **zero) for zero in ({}, {"zero": "~ 1"}))
    )
    remedy = "Give the zeros a part of their own. fit.slopes() gives effects on the mean count:"
    return replace(clear, status="concern", message=message, remedy=remedy, mend=mend or "")


def _link(case: Case, fit: GlmFit, rival: float) -> Finding:
    """Another link competes with the best curve under this one, whose net gain is `rival`."""
    own, base = fit.distribution.link.name, cast(GlmFit | None, case.small)
    threshold = f"another gains {DECISIVE:g}, and more than a curve would"
    clear = Finding(
        "link", "clear", "scaled deviance under each link", "No other link fits clearly better.", threshold
    )
    if isinstance(fit.distribution, Poisson) and own == "log":
        message = "The log link keeps the means of counts positive, so a bend is left to the check of curves."
        return replace(clear, message=message)
    if base is None or fit.goodness.rank > MOST_COLUMNS or not _bends(case, fit):
        return clear
    held = {"theta": fit.distribution.theta} if isinstance(fit.distribution, NegativeBinomial) else {}
    gains = {}
    for name in fit.distribution.links:
        other = None if name == own else case.tried(refit(fit, None, None, link=name, **held))
        if isinstance(other, GlmFit) and other.maximum.regular:
            gains[name] = (base.estimation.deviance - other.estimation.deviance) / deviance_scale(other)
    best = max(gains, key=lambda name: gains[name] + (name in ("log", "logit")) * 4, default="")
    if not best or gains[best] < max(DECISIVE, LINK_GAIN_A_ROW * len(case.batch), rival):
        return replace(clear, statistic=gains.get(best, np.nan))
    return replace(
        clear,
        status="concern",
        message=f"The {best} link fits better than the {own} link, by {number(gains[best], 3)} in scaled "
        f"deviance. Under the {own} link the fitted means are too high in places, and too low in others.",
        statistic=gains[best],
        remedy="Change it. That puts the coefficients on another scale, but not fit.slopes():",
        mend=refit(fit, link=best),
    )


def _bends(case: Case, fit: GlmFit) -> bool:
    """Pregibon's test, at a lax level: it saves trying the links on a model that shows no need."""
    eta = fit.predictor.linear(case.batch)
    residual, basis, scale = _last_step(case, fit)
    bends = Residuals.of(residual, basis, scale)
    left = bends.given(standardised(eta)[:, None] ** [2, 3]).values
    return bool(bends.values @ bends.values - left @ left > 4 * np.mean(left * left))


def _last_step(case: Case, fit: GlmFit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scoring's weighted regression: Pearson residuals, an orthonormal basis, and the weights' roots."""
    working = fit.working(case.batch)
    scale = np.sqrt(cast(np.ndarray, working.weights))
    basis = np.linalg.qr(fit.estimates.basis.whiten(working.matrix) * scale[:, None]).Q
    return np.nan_to_num(working.pearson()), basis, scale
