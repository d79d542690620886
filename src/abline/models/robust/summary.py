"""The summary of a robust fit."""

from abline.models.robust.fit import REJECTED, RobustFit
from abline.models.summary import residual_error, weighted_residuals
from abline.numerics.losses import Bisquare
from abline.results.document import Block, Text
from abline.results.wording import count, number


def blocks(fit: RobustFit) -> list[Block]:
    found = fit.statistics()
    lines = [residual_error(fit.scale, found["df_residual"], "Robust residual standard error")]
    if fit.small_sample_scale and not fit.covariance.robust:
        lines.append(f"Small-sample scale, for the standard errors: {number(fit.small_sample_scale)}")
    if fit.scale and fit.r2 is not None and fit.sample.design.layout.terms:
        lines.append(f"Robust R-squared: {number(fit.r2)},  Adjusted: {number(found['adj_r2'])}")
    if fit.scale and fit.rejected:
        fate = "no" if isinstance(fit.loss, Bisquare) and fit.loss.tuning < 4.69 else "less"
        lines.append(
            f"Outliers: {count(fit.rejected, 'row')} of {found['nobs']:,}, over {REJECTED:.1f} standard "
            f"deviations from the fit, with {fate} weight"
        )
    return [*weighted_residuals(fit), fit.estimates.summary_table(), Text("\n".join(lines))]
