"""The patterns in an additive model's residuals, in words and with the call that mends each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.diagnose import patterns
from abline.diagnose.causes import Causes, find_causes
from abline.diagnose.conclusions import effect_of_covariance
from abline.diagnose.excerpt import Excerpt, excerpt
from abline.diagnose.formulas import Workbench, formula_as_tested
from abline.diagnose.general import skipped
from abline.diagnose.mends import WithCovariance, refit
from abline.diagnose.patterns import Pattern
from abline.diagnose.trial import trial_of
from abline.inference.covariance import HAC, HC, Covariance
from abline.models.fit import ResponseFit
from abline.models.linear import LinearFit
from abline.results.errors import AblineError
from abline.results.finding import Finding, Mend
from abline.results.wording import listing, number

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
Wording = dict[str, str | Mend]  # the message, remedy and mend of a Finding
SOUND = {
    "nonlinearity": "No curve or interaction of any size is missing.",
    "heteroscedasticity": "The spread of the residuals is even enough.",
    "non_normality": "The residuals are near enough to normal.",
    "autocorrelation": "Neighbouring rows are no more alike than others.",
}


def is_binary(fit: ResponseFit, rows: Excerpt) -> bool:
    """Whether a logistic model could take the place of this fit."""
    unweighted = isinstance(fit, LinearFit) and "weights" not in fit.options()
    return unweighted and np.array_equal(np.unique(fit.observed(rows.batch)), [0, 1])


@dataclass(frozen=True)
class Writer:
    fit: ResponseFit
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
        other = self.bench and self.rescaled and self.bench.fit(self.rescaled.formula, omit=())
        if not other:
            return []
        trial = trial_of(other, excerpt(other, len(self.rows.batch)))
        left = [] if trial.exact else find_causes(trial).order
        first, *others = self.shapes
        if first in left and first != "nonlinearity":
            return []
        rest = [*others, *(code for code in self.causes.order if code not in self.shapes)]
        return [first, *(code for code in rest if code not in left)]

    def finding(self, code: str, cleaned: ResponseFit) -> Finding:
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
        covariance = self.fit.covariance
        if {"heteroscedasticity": covariance.robust, "autocorrelation": covariance.dependent_rows}.get(code):
            return replace(
                clear, message=f"It is there, but the {self.fit.estimates.covariance} allow for it."
            )
        parts: dict[str, Any] = getattr(self, code)(pattern, cleaned)
        if code in self.cured and self.rescaled:
            response = self.rescaled.sample.design.response
            parts["remedy"] = f"Model {response} instead; predict(original_scale=True) leads back:"
            parts["mend"] = refit(self.fit, self.rescaled.formula)
        terms, values = (
            [t for t in pattern.terms if t != patterns.FITTED],
            {"shape": pattern.shape, "size": pattern.size},
        )
        return replace(clear, status="concern", terms=terms, values=values, **parts)

    def nonlinearity(self, pattern: Pattern, cleaned: ResponseFit) -> Wording:
        what = f"The relation with {listing(pattern.terms) or 'the predictors'} is curved: a curve"
        harm = "The fit is too high in some ranges and too low in others, and one slope does not describe it."
        if pattern.shape == "interaction":
            what = "The effect of {} depends on {}: their interaction".format(*pattern.terms)
            harm = "Their coefficients are averages that may hold for no one."
        message = f"{what} explains {pattern.size:.0%} of the residual variance. {harm}"
        better = self.curved
        if not isinstance(self.fit, LinearFit) and (formula := formula_as_tested(self.fit, pattern)):
            return {"message": message, "remedy": "Give it a term:", "mend": refit(self.fit, formula)}
        if better is None or self.bench is None or better.dispersion >= self.bench.base.dispersion:
            advice = "Look at the shape, and add a curve such as ns(x, df = 4) or an interaction:"
            return {"message": message, "remedy": advice, "mend": 'fit.plot("diagnostics")'}
        before, after = (number(fit.dispersion**0.5, 3) for fit in (self.bench.base, better))
        advice = f"This formula takes the residual standard error from {before} to {after}:"
        return {"message": message, "remedy": advice, "mend": refit(self.fit, better.formula)}

    def heteroscedasticity(self, pattern: Pattern, cleaned: ResponseFit) -> Wording:
        message = (
            f"The spread of the residuals {pattern.shape} with {pattern.terms[0]}, by a factor of "
            f"{number(pattern.size, 2)}."
        )
        message += " The estimates stand, but the standard errors and prediction intervals do not."
        return self._covariance(message, cleaned, HC("HC3"), "Use standard errors that allow for it:")

    def autocorrelation(self, pattern: Pattern, cleaned: ResponseFit) -> Wording:
        message = f"The residuals of neighbouring rows have a correlation of {pattern.statistic:.2f}, "
        message += f"so the standard errors are probably too {'small' if pattern.size > 0 else 'large'}."
        advice = (
            "If the rows come in groups, use cluster= or ab.mixed. If they are in order of time, use "
            "ab.gls or:"
        )
        return self._covariance(message, cleaned, HAC(), advice)

    def non_normality(self, pattern: Pattern, cleaned: ResponseFit) -> Wording:
        enough = self.fit.statistics()["df_residual"] >= LARGE_SAMPLE
        harm = (
            "the tests of coefficients hold with so many rows"
            if enough
            else "with so few rows the tests may be off too"
        )
        parts: Wording = {
            "message": f"The residuals are {pattern.shape}. Prediction intervals will be wrong; {harm}."
        }
        if is_binary(self.fit, self.rows):
            return parts | {
                "remedy": "A response of 0 and 1 calls for a logistic model:",
                "mend": refit(self.fit, verb="glm", family="binomial"),
            }
        if self.fit.verb in ("mixed", "gls", "system"):
            return parts | {
                "remedy": "Look at the shape, and consider transforming the response:",
                "mend": 'fit.plot("diagnostics")',
            }
        advice = (
            "Use ab.quantile for ranges of the response, and the bootstrap for intervals of coefficients:"
        )
        return parts | {"remedy": advice, "mend": "fit.bootstrap()"}

    def _covariance(self, message: str, cleaned: ResponseFit, covariance: Covariance, advice: str) -> Wording:
        try:
            effect = effect_of_covariance(cleaned, cleaned.under(covariance))
            effect = effect if cleaned is self.fit or not effect else f"Without the outliers, {effect}"
        except AblineError:
            return {
                "message": message,
                "remedy": "Look at the pattern, and model it with ab.gls:",
                "mend": 'fit.plot("diagnostics")',
            }
        return {
            "message": f"{message} {effect}".strip(),
            "remedy": advice,
            "mend": WithCovariance(covariance),
        }
