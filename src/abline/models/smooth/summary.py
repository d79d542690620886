"""How a smooth describes itself."""

from abline.models.smooth.fit import ModeFit, SmoothFit
from abline.models.smooth.smoothers import KernelSmoother, LowessSmoother
from abline.models.summary import residual_error, residual_summary
from abline.results.document import Block, Text
from abline.results.wording import count, number

PRINTED = 9


def blocks(fit: SmoothFit) -> list[Block]:
    chosen, found = {"bandwidth", "y_bandwidth"} - fit.options().keys(), fit.statistics()
    settings = (
        f"{name} {number(value)}{' (cross-validated)' if name in chosen else ''}"
        for name, value in fit.predictor.tuning().items()
    )
    shown = [*residual_summary(fit.sample, fit.normalised_residual), fit.along(PRINTED)]
    shown.append(Text(f"{count(fit.sample.census.used, 'row')}; {', '.join(settings)}"))
    if not isinstance(fit, ModeFit):
        lines = (
            residual_error(found["sigma"], found["df_residual"]),
            f"Effective degrees of freedom: {number(found['edf'], 3)},  R-squared: {number(found['r2'])}",
        )
        shown.append(Text("\n".join(lines)))
    elif share := fit.branching():
        note = (
            f"{fit.sample.design.response} has more than one mode for {share:.0%} of the rows. The fitted "
            "values follow the highest; modes() and plot() show every branch."
        )
        shown.append(Text(note, "note"))
    return shown


def plain_words(fit: SmoothFit) -> list[str]:
    smoother, x, y = fit.predictor, fit.x_name, fit.sample.design.response
    if isinstance(smoother, LowessSmoother):
        outliers = " Rows far from the curve count for little or nothing." if smoother.iterations else ""
        return [
            f"At each {x}, the curve is a line through the nearest {smoother.span:.0%} of the rows.{outliers}"
        ]
    if isinstance(smoother, KernelSmoother):
        far = number(2 * smoother.curve.bandwidth, 2)
        return [
            f"At each {x}, the curve is a mean of {y} in which rows further than {far} away count for little."
        ]
    return [f"The curve is the likeliest {y} at each {x}."]
