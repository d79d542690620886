"""The checks of a generalised mixed model.

Residuals and effects are taken at one draw of the effects given the data. If the model is right, that draw
behaves as the true effects would, whereas the modes are shrunken, and lumpy where groups are small.
"""

from dataclasses import replace

import numpy as np

from abline.diagnose.bad_rows import distinct, influence_finding
from abline.diagnose.families.dispersion import DISPERSION
from abline.diagnose.families.mixed import few_groups, shape_of_effects, singular
from abline.diagnose.general import collinearity, missing_rows, separation, skipped
from abline.diagnose.mends import Without, refit, spelt
from abline.diagnose.patterns import LEVEL
from abline.diagnose.symptoms import as_symptom
from abline.formula.design import Batch
from abline.likelihood.families import Binomial, Gamma, NegativeBinomial
from abline.models.glm.response import outcome
from abline.models.glmm.fit import GlmmFit
from abline.models.mixed.scores import added_column, numeric_columns
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import count, number

FAR, MOST_OUTLIERS = 4.0, 0.02  # a quantile residual, and a share of the rows
LEAST_DISTINCT = 5
OWN_CODES = ("outlier", "overdispersion", "nonlinearity", "influence", "random_effects", "singular")


def findings(fit: GlmmFit) -> list[Finding]:
    found = [separation(fit)] if fit.distribution.can_separate else []  # type: ignore[arg-type]
    if fit.estimation.converged:
        batch = fit.sample.collect("The checks")
        outlier, far = _outliers(fit, batch)
        spread = _overdispersion(fit, batch.take(np.flatnonzero(~far)))
        found += [
            _nonlinearity(fit, batch),
            spread,
            outlier,
            as_symptom(influence_finding(fit, None), spread.code if spread.status == "concern" else ""),
            shape_of_effects(fit, batch, fit.effects.drawn),
            few_groups(fit),
            singular(fit),
        ]
    else:
        found += [_not_converged(fit), *(skipped(code, "The fit did not converge.") for code in OWN_CODES)]
    known = fit.estimation.converged and fit.estimates.limits is None
    found += [collinearity(fit) if known else skipped("collinearity", "Some variances are not finite.")]
    return sorted([*found, missing_rows(fit)], key=lambda finding: finding.status != "concern")


def _not_converged(fit: GlmmFit) -> Finding:
    simpler = spelt(fit, add=" + ".join(dict.fromkeys(f"(1 | {term.grouping})" for term in fit.parts.terms)))
    rich = any(len(factor.names) > 1 for factor in fit.effects.factors)
    return Finding(
        "convergence",
        "concern",
        "the gain that a Newton step promises",
        "The fit did not converge, so its estimates are not the likeliest.",
        remedy="Keep only the random intercepts:" if rich else "Use the default link, or fewer terms.",
        mend=refit(fit, simpler) if rich else "",
    )


def _outliers(fit: GlmmFit, batch: Batch) -> tuple[Finding, np.ndarray]:
    far = np.zeros(len(batch), bool)
    if fit.binary:
        return skipped("outlier", "A single yes or no cannot be far out."), far
    sizes = np.abs(np.nan_to_num(fit.normalised_residual(batch)))
    p_values = np.minimum(tails.two_sided(sizes, np.inf) * len(batch), 1.0)
    flagged = (p_values < LEVEL) & (sizes > FAR)
    clear = Finding(
        "outlier",
        "clear",
        "quantile residuals, Bonferroni-adjusted",
        "No row is far from what its group and predictors imply.",
        f"p < {LEVEL} and the residual is over {FAR:g}",
        float(sizes.max()),
        float(p_values.min()),
    )
    if not flagged.any():
        return clear, far
    if _overdispersion(fit, batch.take(np.flatnonzero(~flagged))).status == "concern":
        return replace(clear, message="Some rows are far out, but that is the overdispersion."), far
    if flagged.sum() > max(3, MOST_OUTLIERS * len(batch)):
        message = f"{count(int(flagged.sum()), 'row')} are far out, which is too many to be slips."
        return replace(clear, status="concern", message=message, remedy="Try another family."), far
    rows = distinct(batch.positions[flagged])
    return replace(
        clear,
        status="concern",
        message=f"{count(len(rows), 'row is', 'rows are')} far from what the group and predictors imply.",
        rows=rows,
        remedy="Check them against the source. To leave them out:",
        mend=Without(rows, "outlier"),
    ), flagged


def _overdispersion(fit: GlmmFit, batch: Batch) -> Finding:
    """Farrington's (1996) form of Pearson's statistic, whose variance is known even for small means."""
    family, code = fit.distribution, "overdispersion"
    if fit.binary:
        return skipped(code, "Single trials cannot be overdispersed.")
    if isinstance(family, Gamma | NegativeBinomial):
        return skipped(code, f"The {family.name} family estimates its own spread.")
    response, mean = outcome(batch), fit.drawn_mean(batch)
    binomial = isinstance(family, Binomial)
    trials = response.prior if response.trials is None else response.trials
    size, variance = np.broadcast_to(trials if binomial else 1.0, len(batch)), family.variance(mean)
    used = variance * size > 1e-6
    residual, room = (response.y - mean)[used], float(np.sum(1 - 1 / size[used]) if binomial else used.sum())
    if room < 1:
        return skipped(code, "Too few rows have more than one trial, or a mean above zero.")
    squares = size[used] * residual**2 - family.variance_slope(mean[used]) * residual
    ratio = max(1 + float(np.sum(squares / variance[used] - 1)) / room, 0.0)
    p_value = float(tails.chi_squared_tail(ratio * room, room))
    message = f"Within groups the variance is {number(ratio, 3)} times what the {family.name} family allows"
    method = "Pearson's statistic over its expectation, in Farrington's form"
    threshold = f"p < {LEVEL} and it is {DISPERSION} or more"
    clear = Finding(code, "clear", method, f"{message}.", threshold, ratio, p_value)
    if p_value >= LEVEL or ratio < DISPERSION:
        return clear
    if fit.covariance.robust:
        message += ". The clustered standard errors allow for that, but the variances and predictions do not."
    else:
        message += ", so the standard errors are too small."
    concern = replace(clear, status="concern", message=message)
    if binomial:
        remedy = "Add a column that numbers the rows, and give it a random effect: (1 | row)."
        return replace(concern, remedy=remedy)
    mend = refit(fit, family="negative_binomial")
    return replace(concern, remedy="Let the counts vary more:", mend=mend)


def _nonlinearity(fit: GlmmFit, batch: Batch) -> Finding:
    """The working model picks the likeliest square, and a refit tests it."""
    tried = {
        name: added_column(fit, batch, np.square(values - values.mean()))
        for name, _, values in numeric_columns(fit, batch)
        if len(np.unique(values)) >= LEAST_DISTINCT and _alone(fit, name)
    }
    sizes = {name: abs(found.statistic) for name, found in tried.items() if found}
    if not sizes:
        return skipped(
            "nonlinearity", "No predictor that enters as a straight line has enough values to bend."
        )
    name = max(sizes, key=sizes.__getitem__)
    method, threshold = "test of each predictor's square, Bonferroni-adjusted", f"p < {LEVEL}"
    p_value = min(float(tails.two_sided(sizes[name], np.inf)) * len(sizes), 1.0)
    message = "No predictor shows a curve that the model lacks."
    clear = Finding("nonlinearity", "clear", method, message, threshold, sizes[name], p_value)
    if p_value >= LEVEL:
        return clear
    formula = spelt(
        fit,
        add=" + ".join(
            [
                f"I(({name})^2)" if not name.isidentifier() else f"I({name}^2)",
                *(term.text for term in fit.parts.terms),
            ]
        ),
    )
    try:
        curved = fit.model.changed(formula, {}).fit_to(fit.sample.source, fit.sample.specification.omit)
    except AblineError:
        return skipped("nonlinearity", f"The model with the square of {name} could not be fitted.")
    tidy = curved.estimates.tidy()
    (place,) = [k for k, term in enumerate(tidy["term"]) if term not in fit.estimates.names]
    clear = replace(
        clear, statistic=abs(tidy["statistic"][place]), p_value=min(tidy["p_value"][place] * len(sizes), 1.0)
    )
    if not clear.p_value < LEVEL:
        return clear
    message = f"The effect of {name} is curved on the {fit.distribution.link.name} scale."
    return replace(
        clear,
        status="concern",
        message=message,
        terms=[name],
        remedy="Add its square:",
        mend=refit(fit, formula),
    )


def _alone(fit: GlmmFit, name: str) -> bool:
    """Whether no other variable is made from the same columns."""
    design = fit.sample.design
    own = set(design.columns_of(name))
    return not any(own & set(design.columns_of(other)) for other in design.layout.kinds if other != name)
