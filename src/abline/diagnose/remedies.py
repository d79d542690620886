"""The patterns in an additive model's residuals, in words and with the call that mends each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from abline.diagnose import patterns
from abline.diagnose.causes import Causes, find_causes
from abline.diagnose.conclusions import effect_on_errors
from abline.diagnose.excerpt import Excerpt, excerpt
from abline.diagnose.formulas import Workbench, formula_as_tested
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, WithCovariance, refit
from abline.diagnose.patterns import Pattern
from abline.diagnose.trial import trial_of
from abline.inference.covariance import HC, Covariance
from abline.models.fit import ResponseFit
from abline.models.linear import LinearFit
from abline.models.model import Member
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
}
ON_ANOTHER_SCALE = (
    "Model {} instead. The coefficients are then effects on that, and slopes() and predict() lead back with "
    "original_scale=True:"
)
WITH_THE_PREDICTORS = "Change the predictors' terms and the scale together."
Wording = dict[str, str | Mend]  # the message, remedy and mend of a Finding
SOUND = {
    "nonlinearity": "No missing curve or interaction was found.",
    "heteroscedasticity": "No marked change in the spread of the residuals was found.",
    "non_normality": "No marked departure from normal errors was found.",
}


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
        return [code for code in self.causes.order if code != "outlier"]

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
        clear = replace(clear, values={"size": pattern.size, "along": "".join(pattern.terms[:1])})
        if code not in self.causes.order:
            return (
                replace(clear, message="What is left of the missing curve looks like this.")
                if pattern.matters
                else clear
            )
        if (
            code != "nonlinearity"
            and code not in self.cured
            and Member.STANDARD_ERRORS in self.fit.model.lacks
        ):
            return replace(clear, message="It is there, but the fit has no tests for it to harm.")
        if code == "heteroscedasticity" and self.fit.covariance.robust:
            errors = f"{self.fit.covariance.name} standard errors"
            return replace(clear, message=f"The spread is uneven, but the {errors} allow for it.")
        if code == "non_normality" and self.fit.covariance.robust and code not in self.cured:
            message = (
                f"The residuals are {pattern.shape}. The {self.fit.covariance.name} standard errors do not "
                "assume "
                "otherwise, but prediction intervals do."
            )
            return replace(clear, message=message)
        parts: dict[str, Any] = getattr(self, code)(pattern, cleaned)
        if code in self.cured and self.rescaled:
            response = self.rescaled.sample.design.response
            parts["remedy"] = ON_ANOTHER_SCALE.format(response)
            if self.rescaled.estimates.names != self.bench.base.estimates.names:  # type: ignore[union-attr]
                parts["remedy"] = f"{WITH_THE_PREDICTORS} {parts['remedy']}"
            parts["mend"] = refit(self.fit, self.rescaled.formula)
        terms, values = (
            [t for t in pattern.terms if t != patterns.FITTED],
            {**clear.values, "shape": pattern.shape},
        )
        return replace(clear, status="concern", terms=terms, values=values, **parts)

    def nonlinearity(self, pattern: Pattern, cleaned: ResponseFit) -> Wording:
        what = f"The relation with {listing(pattern.terms) or 'the predictors'} is curved: a curve"
        harm = "The fit is too high in some ranges and too low in others, and one slope does not describe it."
        if pattern.shape == "interaction":
            what = "The effect of {} depends on {}: their interaction".format(*pattern.terms)
            harm = "Their coefficients are averages that may hold for no one."
        if pattern.shape == "factor":
            what = f"The values of {pattern.terms[0]} act like categories, and not like amounts: that"
        message = f"{what} explains {pattern.size:.0%} of the residual variance. {harm}"
        better = self.curved
        if not isinstance(self.fit, LinearFit) and (formula := formula_as_tested(self.fit, pattern)):
            return {"message": message, "remedy": "Give it a term:", "mend": refit(self.fit, formula)}
        if (
            better is None
            or self.bench is None
            or better.dispersion > (1 - pattern.size / 3) * self.bench.base.dispersion
        ):
            advice = "Look at the shape, and add a curve such as ns(x, df = 4) or an interaction:"
            return {"message": message, "remedy": advice, "mend": Plot("diagnostics")}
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
        if self.fit.verb in ("mixed", "gls", "system", "nls"):
            return parts | {
                "remedy": "Look at the shape, and consider transforming the response:",
                "mend": Plot("diagnostics"),
            }
        advice = "Use the bootstrap for intervals of coefficients:"
        if self.fit.verb not in ("iv", "gam"):  # a quantile fit would lose the instruments or the curves
            advice = f"Use ab.quantile for ranges of the response. {advice}"
        return parts | {"remedy": advice, "mend": "fit.bootstrap()"}

    def _covariance(self, message: str, cleaned: ResponseFit, covariance: Covariance, advice: str) -> Wording:
        try:
            effect = effect_on_errors(cleaned, cleaned.under(covariance), cleaned is self.fit)
        except AblineError:
            return {
                "message": message,
                "remedy": "Look at the pattern, and model it with ab.gls:",
                "mend": Plot("diagnostics"),
            }
        return {
            "message": f"{message} {effect}".strip(),
            "remedy": advice,
            "mend": WithCovariance(covariance),
        }
