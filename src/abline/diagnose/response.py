"""What kind of response a normal model has been given, and which family would suit it.

Families compete by likelihood. On whole numbers a normal density is nearly a probability, and so compares.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from abline.diagnose.case import Case
from abline.diagnose.conclusions import quiet_refit
from abline.diagnose.mends import Refit, refit, spelt
from abline.formula.syntax import Name
from abline.models.fit import Fit, ResponseFit
from abline.models.glm.fit import GlmFit
from abline.numerics import tails
from abline.results.finding import Finding, Mend
from abline.results.wording import count, number

DECISIVE, GAIN_A_ROW = 10.0, 0.02  # in deviance
MOST_SCORES, PILE, LEAST_PILED, LEAST_ROWS = 11, 0.05, 5, 15
NONE_OUTSIDE = 6.0  # rows; were so many expected beyond a bound, finding none would have a chance of 0.0025
SHARE_OUTSIDE = 0.15  # of a short table's rows, which is enough if it is half as many


class Kind(NamedTuple):
    """What the response is, what that does to this fit, and the models that suit it, the best first."""

    name: str
    message: str
    remedy: str
    mends: list[Mend]


def response(case: Case, outliers: Sequence[int]) -> Finding:
    """A few wild values can make any response look like a long-tailed count."""
    found = _judged(case)
    rest = quiet_refit(case.fit, outliers) if found.status == "concern" and outliers else None
    return found.put_off("the outliers") if rest and _judged(Case(rest)).values != found.values else found


def _judged(case: Case) -> Finding:
    method = "the response's values, and the likelihood of other families"
    threshold = f"it has two values or a bound, or another family gains {DECISIVE:g} in deviance"
    message = "Nothing in the response's values was found to call for another family."
    clear = Finding("response", "clear", method, message, threshold)
    if not is_normal(case.fit):
        return clear
    reader = _Reader(case, cast(ResponseFit, case.fit))
    kind = reader.yes_or_no()
    if kind is None and len(reader.values) > 2 and len(reader.y) >= LEAST_ROWS:
        kind = reader.whole_numbers() or reader.proportions() or reader.piled() or reader.percentages()
    if kind is None:
        return clear
    if reason := reader.withstood(kind):
        return replace(clear, message=f"{kind.message} {reason}")
    clear = replace(clear, values={"kind": kind.name})
    message = f"{kind.message} This fit takes it for normal, with one spread and no bounds."
    if reader.stays_linear(kind):
        remedy = "Many effects would bias a model made for it. Keep this one, with errors that allow for it:"
        kind = kind._replace(remedy=remedy, mends=[refit(case.fit, vcov="HC1")])
    if (mend := case.first_sound(*kind.mends)) is None:
        remedy = "No model for such a response could be fitted with these terms. Simplify them."
        return replace(clear, status="concern", message=message, remedy=remedy)
    return replace(clear, status="concern", message=message, remedy=kind.remedy, mend=mend)


def is_normal(fit: Fit) -> bool:
    if isinstance(fit, GlmFit):
        return fit.is_linear
    return fit.verb in ("lm", "gls", "robust") or (
        fit.verb == "mixed" and fit.options().get("family", "gaussian") == "gaussian"
    )


@dataclass(frozen=True)
class _Reader:
    case: Case
    fit: ResponseFit

    @cached_property
    def y(self) -> np.ndarray:
        return self.fit.observed(self.case.batch)

    @cached_property
    def values(self) -> np.ndarray:
        return np.unique(self.y)

    @property
    def name(self) -> str:
        return self.fit.sample.design.response

    def withstood(self, kind: Kind) -> str:
        """Why a normal fit is sound all the same, if it is."""
        fit = self.fit
        if self.stays_linear(kind) and fit.covariance.robust:
            return "With absorbed effects a linear model of its mean is usual, and its errors are robust."
        means = len(np.unique(fit.mean(self.case.batch).round(9)))
        if fit.covariance.robust and means <= fit.estimates.basis.rank:
            return "But the fit only compares means, and its standard errors assume no distribution."
        return ""

    def stays_linear(self, kind: Kind) -> bool:
        """Only counts and proportions have a model that an effect for each small group does not bias."""
        return bool(self.fit.sample.design.absorbed) and kind.name not in ("count", "proportion")

    def yes_or_no(self) -> Kind | None:
        if len(self.values) != 2 or len(self.y) < 8:
            return None
        low, high = self.values
        yes = "" if (low, high) == (0, 1) else f"I({self.name} == {high:.10g})"
        message = f"{self.name} is {number(low)} or {number(high)} in every row."
        remedy = "Model the probability. The coefficients are then log odds, and fit.slopes() is in points:"
        return Kind("binary", message, remedy, [self._with_family("binomial", yes)])

    def whole_numbers(self) -> Kind | None:
        y, values = self.y, self.values
        if (values % 1).any():
            return None
        gains = {}
        spread = np.var(self.fit.residual(self.case.batch)) / max(y.mean(), 1e-9)
        small = np.mean(y <= 3) >= PILE if values[0] else values[1] <= 3 or values[-1] <= 100
        wide = np.quantile(y, 0.95) > 4 * np.quantile(y, 0.05)  # then the missing log link adds spread
        if values[0] >= 0 and (
            small or (wide and 0.6 < spread < 30) or (values[0] <= 10 and 0.6 < spread < 3)
        ):
            gains["poisson"] = self._gain("glm", family="poisson")
            if small and (gain := self._gain("glm", family="negative_binomial")) > gains["poisson"] + 3:
                gains = {"negative_binomial": gain}
        # Counts thin out towards their largest value, where scores stop.
        tails_off = values[0] == 0 and len(values) > 5 and np.mean(y > values[-1] / 2) < PILE
        if len(values) <= MOST_SCORES and np.ptp(values) == len(values) - 1 and not tails_off:
            # It has a parameter for each score, which must earn its place.
            gains["ordinal"] = self._gain("ordinal") - (len(values) - 3) * np.log(len(y))
            if values[0] != 0 and gains["ordinal"] > DECISIVE:
                gains = {"ordinal": gains["ordinal"]}
        best = max(gains, key=gains.__getitem__, default="")
        if not best or gains[best] < max(DECISIVE, GAIN_A_ROW * len(y)):
            return None
        span = f"from {values[0]:,.0f} to {values[-1]:,.0f}"
        if best == "ordinal":
            remedy = "Model the chance of each score. The coefficients are then log odds of a higher one:"
            return Kind("score", f"{self.name} is a score {span}.", remedy, self._other_model("ordinal"))
        zeros = f", and {np.mean(y == 0):.0%} are 0" if np.mean(y == 0) >= PILE else ""
        remedy = (
            "Model the counts. Effects then multiply the mean, and fit.slopes() gives them as differences:"
        )
        mends = [self._with_family(family) for family in dict.fromkeys([best, "poisson"])]
        if self.fit.sample.design.absorbed:  # Poisson's estimates alone are free of bias from many effects
            mends = [self._with_family("poisson", robust=True)]
        return Kind(
            "count", f"{self.name} looks like a count: its values are whole, {span}{zeros}.", remedy, mends
        )

    def proportions(self) -> Kind | None:
        if not 0.6 < self.values[-1] <= 1:
            return None
        outside = sum(self._expected_outside(1))
        if outside < np.clip(SHARE_OUTSIDE * len(self.y), NONE_OUTSIDE / 2, NONE_OUTSIDE):
            return None
        message = (
            f"{self.name} is within 0 and 1, but the fit expects {outside / len(self.y):.0%} of its values "
            "to be below 0 or above 1."
        )
        remedy = "If it is a proportion, model its mean by a logit; fit.slopes() gives effects on that mean:"
        return Kind("proportion", message, remedy, [self._with_family("quasibinomial", robust=True)])

    def percentages(self) -> Kind | None:
        """Any amount is bounded below, so only the bound at 100 tells a percentage."""
        if not 90 < self.values[-1] <= 100 or not isinstance(self.fit.sample.design.formula.response, Name):
            return None
        below, above = self._expected_outside(100)
        if above < NONE_OUTSIDE:
            return None
        message = (
            f"{self.name} looks like a percentage, but the fit expects {(below + above) / len(self.y):.0%} "
            "of its values to be below 0 or above 100."
        )
        remedy = "Model its mean on the logit scale; fit.slopes(original_scale=True) is in percentage points:"
        mend = self._with_family("quasibinomial", f"I({self.name} / 100)", robust=True)
        return Kind("proportion", message, remedy, [mend])

    def _expected_outside(self, top: float) -> tuple[float, float]:
        """The rows that the fit expects below 0, and above `top`. Zero if no logit model is on offer."""
        if self.values[0] < 0 or self.fit.verb in ("mixed", "gls"):
            return 0.0, 0.0
        mean = self.fit.mean(self.case.batch)
        sigma = np.std(self.y - mean) or 1.0
        return _below(-mean / sigma).sum(), _below((mean - top) / sigma).sum()

    def piled(self) -> Kind | None:
        """At a floor or a ceiling, with the other values spread out."""
        y, values = self.y, self.values
        ties = np.unique(y, return_counts=True)[1]
        least = max(LEAST_PILED, PILE * len(y), 3 * np.quantile(ties[1:-1], 0.9))
        limits = {side: values[end] for side, end in (("left", 0), ("right", -1)) if ties[end] >= least}
        if len(values) <= MOST_SCORES or not limits:
            return None
        limits = {side: int(value) if value % 1 == 0 else float(value) for side, value in limits.items()}
        where = " and ".join(
            f"{number(value)}, its {'floor' if side == 'left' else 'ceiling'}, in "
            f"{count(int((y == value).sum()), 'row')}"
            for side, value in limits.items()
        )
        message = f"{self.name} is exactly {where}."
        if limits == {"left": 0}:
            extra = len(self.fit.sample.design.layout.names) * 2  # AIC's charge for the second part
            if self._gain("hurdle", family="gamma") - extra > self._gain("censored", left=0):
                remedy = (
                    "Model whether it is above 0, and then how far. fit.slopes() gives effects on its mean:"
                )
                return Kind(
                    "piled", message, remedy, self._other_model("hurdle", robust=True, family="gamma")
                )
        remedy = "Model it as cut off there. fit.slopes() gives effects on the values as observed:"
        return Kind("piled", message, remedy, self._other_model("censored", **limits))

    def _gain(self, verb: str, **options: object) -> float:
        """The fall in deviance from a normal model of the same terms."""
        frequency = self.fit.model.frequency
        fits = [
            self.case.tried(Refit(own, spelt(self.fit), given | {"frequency": frequency}))
            for own, given in (("lm", {}), (verb, options))
        ]
        if fits[0] is None or fits[1] is None:
            return -np.inf
        return float(
            np.nan_to_num(2 * (fits[1].glance()["loglik"] - fits[0].glance()["loglik"]), nan=-np.inf)
        )

    def _with_family(self, family: str, response: str = "", robust: bool = False) -> Mend:
        fit = self.fit
        verb = fit.verb if fit.verb in ("glm", "gam", "mixed") else "glm"
        formula = fit.model.with_fixed_terms(spelt(fit, response)) if response else None
        link = {"link": None} if "link" in fit.options() else {}
        return refit(fit, formula, verb, family=family, **link, **self._covariance(verb, robust))

    def _other_model(self, verb: str, robust: bool = False, **options: object) -> list[Mend]:
        if self.fit.verb == "gam":
            return []
        return [refit(self.fit, spelt(self.fit), verb, **options, **self._covariance(verb, robust))]

    def _covariance(self, verb: str, robust: bool) -> dict[str, object]:
        """A model without random effects allows for the groups by clusters."""
        groupings = getattr(self.fit, "groupings", ())
        if groupings and verb != "mixed":
            return {"cluster": min(groupings, key=len).name}
        return {"vcov": "HC1"} if robust and not self.fit.covariance.robust else {}


def _below(z: np.ndarray) -> np.ndarray:
    half = tails.two_sided(z, np.inf) / 2
    return np.where(z < 0, half, 1 - half)
