"""The checks of a smooth. A curve left in its residuals means that it smooths too much."""

from dataclasses import replace

from abline.diagnose import additive
from abline.diagnose.mends import Refit, refit
from abline.models.smooth.fit import ModeFit, SmoothFit
from abline.models.smooth.smoothers import LowessSmoother
from abline.results.finding import Finding
from abline.results.wording import number


def findings(fit: SmoothFit) -> list[Finding]:
    skip = {"collinearity": "There is one predictor.", "influence": "A smooth has no coefficients to sway."}
    if isinstance(fit, ModeFit):
        reason = "A mode assumes nothing about the errors, and its residuals need not centre on zero."
        skip |= dict.fromkeys(additive.RESIDUAL_CODES, reason)
    return [_reworded(fit, f) if f.status == "concern" else f for f in additive.findings(fit, skip)]


def _reworded(fit: SmoothFit, finding: Finding) -> Finding:
    if finding.code == "nonlinearity":
        option = "span" if isinstance(fit.predictor, LowessSmoother) else "bandwidth"
        narrower = {option: float(number(fit.predictor.tuning()[option] / 3, 2))}
        return replace(
            finding,
            message=f"The residuals still bend with {fit.x_name}: the curve cuts peaks and fills troughs.",
            remedy="Smooth less, or let gam choose how much:",
            mend=refit(fit, None, None, **narrower),
        )
    if finding.code == "heteroscedasticity":
        message = (
            "The spread is uneven, so the band is too wide in places and too narrow in others. The curve "
            "stands."
        )
        formula = f"{fit.sample.design.response} ~ s({fit.x_name})"
        advice, call = "For a band that allows for it:", refit(fit, formula, "gam", vcov="HC3")
        return replace(finding, message=message, remedy=advice, mend=call)
    if finding.code == "non_normality":
        message = f"The residuals are {finding.values['shape']}. Prediction intervals will be wrong."
        advice = "Transform the response, or see whether it has several branches:"
        call = Refit("smooth", fit.formula, {"method": "mode"}, then="plot()")
        return replace(finding, message=message, remedy=advice, mend=call)
    return finding
