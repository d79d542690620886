"""Checks of a generalised linear model. Each is made on the fit without the outliers, if there are any."""

from dataclasses import replace

import numpy as np

from abline.diagnose import additive
from abline.diagnose.bad_rows import influence_finding
from abline.diagnose.families.glm_mean import calibration, nonlinearity
from abline.diagnose.families.glm_spread import outliers, overdispersion
from abline.diagnose.general import collinearity, missing_rows, separation, skipped
from abline.diagnose.mends import WithCovariance, refit
from abline.diagnose.symptoms import as_symptom
from abline.inference.covariance import HC
from abline.likelihood.families import Binomial, Poisson
from abline.models.glm.fit import GlmFit
from abline.models.glm.goodness import is_exact
from abline.results.errors import AblineError
from abline.results.finding import Finding

SHAPES = ("heteroscedasticity", "non_normality")


def findings(fit: GlmFit) -> list[Finding]:
    if fit.is_linear:
        return additive.findings(fit)
    counted = isinstance(fit.distribution, Binomial | Poisson)
    found = [separation(fit)] if fit.distribution.can_separate else []
    found += _convergence(fit)
    if reason := no_residuals(fit):
        codes = [*additive.RESIDUAL_CODES, "calibration", *(["overdispersion"] if counted else [])]
        found += [skipped(code, reason) for code in codes]
    else:
        found += _residual_findings(fit, counted)
    tangled = skipped("collinearity", "Some variances are infinite.") if fit.separation else collinearity(fit)
    return [*found, tangled, missing_rows(fit)]


def no_residuals(fit: GlmFit) -> str:
    """Why its residuals can show nothing, if they cannot."""
    if not fit.maximum.regular:
        return "The fit is not at a regular maximum."
    if is_exact(fit.maximum) or np.isnan(fit.estimates.se).all():
        return "The fit is exact."
    return (
        "There are too few rows for the residuals to show this."
        if fit.goodness.df_pearson < additive.LEAST_DF
        else ""
    )


def _residual_findings(fit: GlmFit, counted: bool) -> list[Finding]:
    outlier, cleaned = outliers(fit)
    found, mended = _model_findings(fit, fit if no_residuals(cleaned) else cleaned, counted)
    if outlier.rows and (cause := _cause(found)) and not _still_has_outliers(fit, mended, found):
        outlier, cleaned = as_symptom(outlier, cause), fit
        found, _ = _model_findings(fit, fit, counted)
    cause = _cause(found)
    skip = dict.fromkeys(("outlier", "influence", "nonlinearity"), "") | _shapes_to_skip(fit, found)
    if fit.separation or cleaned.separation:
        shapes = {code: skipped(code, "The separated rows have no residuals to speak of.") for code in SHAPES}
    else:
        shapes = {f.code: f for f in additive.findings(cleaned, skip)}
    found += [
        as_symptom(
            _for_family(fit, shapes[code]),
            cause,
        )
        for code in SHAPES
    ]
    return [
        outlier,
        *found,
        as_symptom(
            influence_finding(cleaned, None, () if cleaned is fit else outlier.rows), cause if counted else ""
        ),
    ]


def _model_findings(fit: GlmFit, cleaned: GlmFit, counted: bool) -> tuple[list[Finding], GlmFit | None]:
    """Those of the mean and the variance, and a fit to an excerpt that mends a missing curve."""
    curve, mended = nonlinearity(fit, cleaned)
    found = [curve, as_symptom(calibration(fit, cleaned), _cause([curve]))]
    if counted:
        cured = mended is not None and overdispersion(mended, mended).status != "concern"
        spread = as_symptom(overdispersion(fit, cleaned), "nonlinearity" if cured else "")
        found = [*(as_symptom(own, _cause([spread])) for own in found), spread]
    return found, mended


def _cause(found: list[Finding]) -> str:
    return next((finding.code for finding in found if finding.status == "concern"), "")


def _still_has_outliers(fit: GlmFit, mended: GlmFit | None, found: list[Finding]) -> bool:
    """Whether rows stand apart once the model has the missing curve, and room for overdispersed counts."""
    family = fit.distribution
    options: dict[str, object] = {}
    if family.name == "poisson" and found[-1].status == "concern":
        options = {"family": "negative_binomial"}
    try:
        model = fit.model.changed(mended.formula if mended else None, options)
        other = model.fit_to(fit.sample.source, fit.sample.specification.omit)
    except AblineError:
        return True
    return bool(no_residuals(other) or outliers(other)[0].rows)


def _shapes_to_skip(fit: GlmFit, found: list[Finding]) -> dict[str, str]:
    if any(own.values.get("overdispersed") for own in found):
        return dict.fromkeys(SHAPES, "The responses vary more than this distribution allows.")
    if fit.goodness.binary:
        return dict.fromkeys(SHAPES, "The mean of a binary response settles its variance and its shape.")
    if not fit.has_quantile_residuals:
        return dict.fromkeys(SHAPES, "There is no distribution to give quantile residuals.")
    return {}


def _for_family(fit: GlmFit, finding: Finding) -> Finding:
    """Here the residuals are quantile residuals, and their shape speaks of the family."""
    if finding.code != "non_normality" or finding.status == "skipped":
        return finding
    method, name = "Shapiro–Wilk test of the quantile residuals", fit.distribution.name
    if finding.status == "clear":
        return replace(
            finding, method=method, message=f"No marked departure from the {name} distribution was found."
        )
    shape = f"The quantile residuals are {finding.values['shape']}"
    if fit.covariance.robust:
        return replace(finding, method=method).cleared(
            f"{shape}. The {fit.covariance.name} standard errors allow for that, but prediction intervals "
            "do not."
        )
    return replace(
        finding,
        method=method,
        message=f"{shape}, so the responses are not {name}. Estimates stand; prediction intervals do not.",
        remedy="Try another family, or use standard errors that assume none:",
        mend=WithCovariance(HC("HC3")),
    )


def _convergence(fit: GlmFit) -> list[Finding]:
    distribution = fit.distribution
    if fit.maximum.regular:
        return []
    what = (
        "The best fit is on the edge of the means' range"
        if fit.estimation.converged
        else "The fit did not converge"
    )
    link = (
        "logit"
        if isinstance(distribution, Binomial)
        else "identity"
        if distribution.name == "gaussian"
        else "log"
    )
    options = (
        {"link": link}
        if link != distribution.link.name
        else {"max_iterations": 10 * fit.maximum.problem.max_iterations}
    )
    advice = (
        "Use a link that keeps every mean in range:" if "link" in options else "Simplify the model, or go on:"
    )
    return [
        Finding(
            "convergence",
            "concern",
            "Newton's method",
            f"{what}, so there are no standard errors.",
            remedy=advice,
            mend=refit(fit, **options),  # type: ignore[arg-type]
        )
    ]
