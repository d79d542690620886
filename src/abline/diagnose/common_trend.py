"""A conclusion that rests only on a trend that the response and a predictor share."""

from dataclasses import replace

from abline.data.columns import Labels
from abline.diagnose.conclusions import paired
from abline.diagnose.mends import refit, spelt
from abline.diagnose.structure import Structure
from abline.diagnose.within import GONE, SURE
from abline.formula.syntax import quoted
from abline.numerics import tails
from abline.numerics.standardise import standardised
from abline.results.finding import Finding
from abline.results.wording import number

LEVEL = 0.004


def finding(structure: Structure, time: str, steady: Finding) -> Finding:
    """Time is a consequence of nothing, so unlike other unused columns it is safe to allow for."""
    fit, case, column = structure.fit, structure.case, structure.columns.get(time)
    if column is None or isinstance(column, Labels) or time in case.used or fit.verb not in ("lm", "glm"):
        return steady
    residuals = structure.straightened
    before, left = residuals.values, residuals.given(standardised(column.values)[:, None]).values
    statistic = max(before @ before / max(left @ left, 1e-300) - 1, 0) * (residuals.df - 1)
    p_value = float(tails.f_tail(statistic, 1, residuals.df - 1))
    mend = refit(fit, spelt(fit, add=quoted(time)))
    if p_value >= LEVEL or case.small is None or (other := case.tried(mend)) is None:
        return steady
    for old, new in paired(case.small, other):
        if abs(old["statistic"]) > SURE and new["estimate"] / old["estimate"] < GONE:
            return replace(
                steady,
                status="concern",
                method="F test of a trend in time",
                threshold=f"p < {LEVEL} and a coefficient reverses, or loses {1 - GONE:.0%} of its size",
                statistic=statistic,
                p_value=p_value,
                message=f"The conclusion about {old['term']} rests on a trend in {time}. Its coefficient is "
                f"{number(old['estimate'], 3)}, and {number(new['estimate'], 3)} beside that trend. Any two "
                "series that trend look related.",
                terms=[old["term"]],
                remedy="Relate their departures from the trend:",
                mend=mend,
            )
    return steady
