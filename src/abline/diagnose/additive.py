"""The usual checks, for any model of the form response = mean + error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.diagnose import patterns
from abline.diagnose.bad_rows import influence_finding, outlier_finding
from abline.diagnose.calls import keywords_of, model_call
from abline.diagnose.causes import Causes, find_causes
from abline.diagnose.conclusions import effect_of_covariance
from abline.diagnose.excerpt import Excerpt, excerpt
from abline.diagnose.formulas import Workbench
from abline.diagnose.general import collinearity, missing_rows, skipped
from abline.diagnose.patterns import Pattern
from abline.diagnose.trial import MOST_COLUMNS, Trial, trial_of
from abline.models.fit import Fit
from abline.models.linear import LinearFit, fit_linear
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import listing, number

EXCERPT_ROWS = 10_000
RESIDUAL_CODES = (
    "outlier",
    "influence",
    "nonlinearity",
    "heteroscedasticity",
    "non_normality",
    "autocorrelation",
)
LEAST_DF = 4
FARTHEST = 1e6  # σ; beyond this an outlier costs the other rows' residuals their digits
LARGE_SAMPLE = 100  # residual degrees of freedom from which tests hardly need normal errors
METHODS = {
    "nonlinearity": (
        "F tests of added curves and interactions, Bonferroni-adjusted",
        f"one explains {patterns.CURVE_SHARE:.0%} of the residual variance",
    ),
    "heteroscedasticity": (
        "Glejser tests against each predictor and the fitted values, Bonferroni-adjusted",
        f"the spread varies by a factor of {patterns.SPREAD_RATIO}",
    ),
    "non_normality": (
        "Shapiro–Wilk test of the standardised residuals",
        f"|skewness| ≥ {patterns.SKEWNESS}, excess kurtosis ≥ {patterns.KURTOSIS:g} or W < "
        f"{patterns.SHAPIRO_W}",
    ),
    "autocorrelation": (
        "correlation of neighbouring residuals",
        f"its size is {patterns.CORRELATION} or more",
    ),
}
SOUND = {
    "nonlinearity": "No curve or interaction of any size is missing.",
    "heteroscedasticity": "The spread of the residuals is even enough.",
    "non_normality": "The residuals are near enough to normal.",
    "autocorrelation": "Neighbouring rows are no more alike than others.",
}
NOUNS = {
    "outlier": "the outliers",
    "nonlinearity": "the missing curve",
    "heteroscedasticity": "the unequal spread",
    "non_normality": "the shape of the errors",
    "autocorrelation": "the autocorrelation",
}


def findings(fit: Fit, skip: Mapping[str, str] | None = None) -> list[Finding]:
    """All eight findings, the likeliest root cause first. `skip` gives the reason for each check left out."""
    skip = dict(skip or {})
    found = _residual_findings(fit, skip) | {
        "collinearity": collinearity(fit),
        "missing_rows": missing_rows(fit),
    }
    return [skipped(code, skip[code]) if code in skip else finding for code, finding in found.items()]


def _residual_findings(fit: Fit, skip: Mapping[str, str]) -> dict[str, Finding]:
    try:
        rows = excerpt(fit, EXCERPT_ROWS)
        trial = trial_of(fit, rows)
    except AblineError as error:
        return {code: skipped(code, str(error)) for code in RESIDUAL_CODES}
    if trial.df < LEAST_DF or trial.exact:
        reason = (
            "The fit is exact."
            if trial.df >= LEAST_DF
            else "There are too few rows for the residuals to show this."
        )
        return {code: skipped(code, reason) for code in RESIDUAL_CODES}
    causes = _causes(fit, rows, trial, skip)
    writer = _Writer(fit, rows, causes)
    order = [code for code in causes.order if code not in writer.cured[1:]]
    if "outlier" not in order:
        causes = replace(causes, bad=np.zeros_like(causes.bad))
    if "non_normality" in order and _is_binary(fit, rows):  # the cause of every other pattern
        order = ["non_normality", *(code for code in order if code != "non_normality")]
    outlier, cleaned = outlier_finding(fit, rows, causes)
    found = {"outlier": outlier} | {
        code: writer.finding(code, cleaned) for code in METHODS if code not in skip
    }
    for code in causes.symptoms | set(writer.cured[1:]):
        cause = "the scale of the response" if code in writer.cured else NOUNS[order[0]]
        message = f"There are signs of this, but they go once you mend {cause}."
        found[code] = replace(found[code], status="clear", message=message, advice="", call="")
    if "influence" not in skip:
        found["influence"] = influence_finding(cleaned, rows if cleaned is fit else None, cleaned is not fit)
        if (
            found["influence"].rows
            and "nonlinearity" in order
            and _at_the_ends(fit, rows, found["influence"].rows)
        ):
            message = "The rows at the ends weigh heavily, but that is the missing curve."
            found["influence"] = replace(
                found["influence"], status="clear", message=message, advice="", call=""
            )
    return {
        code: found.get(code) or skipped(code, skip[code])
        for code in dict.fromkeys([*order, *RESIDUAL_CODES])
    }


def _causes(fit: Fit, rows: Excerpt, trial: Trial, skip: Mapping[str, str]) -> Causes:
    """If a vast outlier has swamped the residuals, look again from the fit without it, with it drawn in."""
    causes = find_causes(trial, skip)
    if not isinstance(fit, LinearFit) or fit.estimates.basis.rank > MOST_COLUMNS:
        return causes
    variance = fit.dispersion
    while causes.bad.any() and np.abs(causes.outliers.distance).max() > FARTHEST:
        cleaned = fit_linear(fit.sample.holding(rows.batch.take(np.flatnonzero(rows.drawn & ~causes.bad))))
        if not 0 < cleaned.dispersion < variance / 2:
            break
        variance, residual = cleaned.dispersion, cleaned.residual(rows.batch)
        excess = np.maximum(np.abs(residual) * trial.scale / (FARTHEST * np.sqrt(variance)), 1.0)
        subject = replace(trial.subject, fitted=cleaned.linear_predictor(rows.batch))
        causes = find_causes(replace(trial, subject=subject, y=residual / excess), skip)
        causes = replace(
            causes, outliers=replace(causes.outliers, distance=causes.outliers.distance * excess)
        )
    return causes


def _is_binary(fit: Fit, rows: Excerpt) -> bool:
    """Whether a logistic model could take the place of this fit."""
    unweighted = isinstance(fit, LinearFit) and "weights" not in keywords_of(fit)
    return unweighted and np.array_equal(np.unique(fit.observed(rows.batch)), [0, 1])


def _at_the_ends(fit: Fit, rows: Excerpt, positions: Sequence[int]) -> bool:
    """Whether these rows are influential by their residuals more than by their leverage."""
    batch = rows.batch.take(np.flatnonzero(np.isin(rows.batch.positions, positions)))
    return bool(len(batch) and fit.deletion(batch)["leverage"].max() < 0.5)


@dataclass(frozen=True)
class _Writer:
    """Puts patterns into words, with the call that mends each."""

    fit: Fit
    rows: Excerpt
    causes: Causes

    @cached_property
    def bench(self) -> Workbench | None:
        if not isinstance(self.fit, LinearFit) or not self.shapes:
            return None
        return Workbench.of(
            self.fit, self.rows.batch.positions[self.rows.drawn], self.causes.bad[self.rows.drawn]
        )

    @property
    def shapes(self) -> list[str]:
        """The concerns that another formula might mend."""
        return [code for code in self.causes.order if code not in ("outlier", "autocorrelation")]

    @cached_property
    def curved(self) -> LinearFit | None:
        curve = self.causes.found.get("nonlinearity")
        wanted = "nonlinearity" in self.causes.order
        return self.bench.best_for(curve) if self.bench and wanted and isinstance(curve, Pattern) else None

    @cached_property
    def rescaled(self) -> LinearFit | None:
        return self.bench.rescaled(self.curved, self.shapes == ["nonlinearity"]) if self.bench else None

    @cached_property
    def cured(self) -> list[str]:
        """The concerns that another scale for the response mends. The first of them gives that advice."""
        refit = self.bench and self.rescaled and self.bench.fit(self.rescaled.formula, omit=())
        if not refit:
            return []
        trial = trial_of(refit, excerpt(refit, 2 * EXCERPT_ROWS))
        left = [] if trial.exact else find_causes(trial).order
        first, *others = self.shapes
        if first in left and first != "nonlinearity":
            return []
        rest = [*others, *(code for code in self.causes.order if code not in self.shapes)]
        return [first, *(code for code in rest if code not in left)]

    def finding(self, code: str, cleaned: Fit) -> Finding:
        pattern, (method, size) = self.causes.found[code], METHODS[code]
        if isinstance(pattern, str):
            return skipped(code, pattern)
        threshold = f"p < {patterns.LEVEL} and {size}"
        clear = Finding(code, "clear", method, SOUND[code], threshold, pattern.statistic, pattern.p_value)
        if code not in self.causes.order:
            return (
                replace(clear, message="What is left of the missing curve looks like this.")
                if pattern.matters
                else clear
            )
        kind = self.fit.choice.arguments if self.fit.choice else None
        if kind and (
            code == "heteroscedasticity"
            or (code == "autocorrelation" and (kind["vcov"] == "HAC" or kind["cluster"] is not None))
        ):
            return replace(
                clear, message=f"It is there, but the {self.fit.estimates.covariance} allow for it."
            )
        parts: dict[str, Any] = getattr(self, code)(pattern, cleaned)
        if code in self.cured and self.rescaled:
            response = self.rescaled.sample.design.response
            parts["advice"] = f"Model {response} instead; predict(original_scale=True) leads back:"
            parts["call"] = model_call(self.fit, self.rescaled.formula)
        return replace(
            clear, status="concern", terms=[t for t in pattern.terms if t != patterns.FITTED], **parts
        )

    def nonlinearity(self, pattern: Pattern, cleaned: Fit) -> dict[str, str]:
        what = f"The relation with {listing(pattern.terms) or 'the predictors'} is curved: a curve"
        harm = "The fit is too high in some ranges and too low in others, and one slope does not describe it."
        if pattern.shape == "interaction":
            what = "The effect of {} depends on {}: their interaction".format(*pattern.terms)
            harm = "Their coefficients are averages that may hold for no one."
        message = f"{what} explains {pattern.size:.0%} of the residual variance. {harm}"
        better = self.curved
        if better is None or self.bench is None or better.dispersion >= self.bench.base.dispersion:
            advice = "Look at the shape, and add a curve such as ns(x, df = 4) or an interaction:"
            return {"message": message, "advice": advice, "call": 'fit.plot("diagnostics")'}
        before, after = (number(fit.dispersion**0.5, 3) for fit in (self.bench.base, better))
        advice = f"This formula takes the residual standard error from {before} to {after}:"
        return {"message": message, "advice": advice, "call": model_call(self.fit, better.formula)}

    def heteroscedasticity(self, pattern: Pattern, cleaned: Fit) -> dict[str, str]:
        message = (
            f"The spread of the residuals {pattern.shape} with {pattern.terms[0]}, by a factor of "
            f"{number(pattern.size, 2)}."
        )
        message += " The estimates stand, but the standard errors and prediction intervals do not."
        return self._covariance(message, cleaned, "HC3", "Use standard errors that allow for it:")

    def autocorrelation(self, pattern: Pattern, cleaned: Fit) -> dict[str, str]:
        message = f"The residuals of neighbouring rows have a correlation of {pattern.statistic:.2f}, "
        message += f"so the standard errors are probably too {'small' if pattern.size > 0 else 'large'}."
        advice = (
            "If the rows come in groups, use cluster= or ab.mixed. If they are in order of time, use "
            "ab.gls or:"
        )
        return self._covariance(message, cleaned, "HAC", advice)

    def non_normality(self, pattern: Pattern, cleaned: Fit) -> dict[str, str]:
        enough = self.fit.statistics()["df_residual"] >= LARGE_SAMPLE
        harm = (
            "the tests of coefficients hold with so many rows"
            if enough
            else "with so few rows the tests may be off too"
        )
        parts = {"message": f"The residuals are {pattern.shape}. Prediction intervals will be wrong; {harm}."}
        if _is_binary(self.fit, self.rows):
            return parts | {
                "advice": "A response of 0 and 1 calls for a logistic model:",
                "call": model_call(self.fit, verb="glm", family="binomial"),
            }
        if self.fit.estimator is None or self.fit.verb in ("mixed", "gls"):
            return parts | {
                "advice": "Look at the shape, and consider transforming the response:",
                "call": 'fit.plot("diagnostics")',
            }
        advice = (
            "Use ab.quantile for ranges of the response, and the bootstrap for intervals of coefficients:"
        )
        return parts | {"advice": advice, "call": "fit.bootstrap()"}

    def _covariance(self, message: str, cleaned: Fit, kind: Any, advice: str) -> dict[str, str]:
        try:
            effect = effect_of_covariance(cleaned, cleaned.under_covariance(kind))
            effect = effect if cleaned is self.fit or not effect else f"Without the outliers, {effect}"
        except AblineError:
            return {
                "message": message,
                "advice": "Look at the pattern, and model it with ab.gls:",
                "call": 'fit.plot("diagnostics")',
            }
        return {
            "message": f"{message} {effect}".strip(),
            "advice": advice,
            "call": f'fit.with_vcov("{kind}")',
        }
