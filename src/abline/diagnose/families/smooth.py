"""The checks of a smooth. A curve left in its residuals means that it smooths too much."""

from dataclasses import replace

from abline.diagnose import additive
from abline.diagnose.calls import literal, model_call
from abline.models.smooth.fits import LowessFit, ModeFit, SmoothFit
from abline.results.finding import Finding
from abline.results.wording import number

BAND_FAULTS = {
    "heteroscedasticity": "The spread of the residuals is uneven, so the band is too wide in places and too "
    "narrow in others. The curve itself stands.",
    "autocorrelation": "Neighbouring rows have like residuals, so the band is too narrow, and "
    "cross-validation smooths too little.",
}


def findings(fit: SmoothFit) -> list[Finding]:
    skip = {"collinearity": "There is one predictor.", "influence": "A smooth has no coefficients to sway."}
    if isinstance(fit, ModeFit):
        reason = "A mode assumes nothing about the errors, and its residuals need not centre on zero."
        skip |= dict.fromkeys(additive.RESIDUAL_CODES, reason)
    return [_reworded(fit, f) if f.status == "concern" else f for f in additive.findings(fit, skip)]


def _reworded(fit: SmoothFit, finding: Finding) -> Finding:
    if finding.code == "nonlinearity":
        option = "span" if isinstance(fit, LowessFit) else "bandwidth"
        narrower = {option: float(number(fit.tuning()[option] / 3, 2))}
        return replace(
            finding,
            message=f"The residuals still bend with {fit.predictor}: the curve cuts peaks and fills troughs.",
            advice="Smooth less, or let gam choose how much:",
            call=model_call(fit, None, None, **narrower),
        )
    if finding.code in BAND_FAULTS:
        vcov = "HC3" if finding.code == "heteroscedasticity" else "HAC"
        formula = f"{fit.sample.design.response} ~ s({fit.predictor})"
        advice, call = "For a band that allows for it:", model_call(fit, formula, "gam", vcov=vcov)
        return replace(finding, message=BAND_FAULTS[finding.code], advice=advice, call=call)
    if finding.code == "non_normality":
        message = f"{finding.message.partition('. ')[0]}. Prediction intervals will be wrong."
        advice = "Transform the response, or see whether it has several branches:"
        call = f'ab.smooth({literal(fit.formula)}, data, method="mode").plot()'
        return replace(finding, message=message, advice=advice, call=call)
    return finding
