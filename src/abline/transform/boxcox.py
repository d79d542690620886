"""The best power of the response, given the predictors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.parser import parse_expression, parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Formula, Node
from abline.models.linear import LinearFit, fit_linear
from abline.numerics import tails
from abline.numerics.least_squares import solve_matrix
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel, Points, Rule
from abline.results.document import Block, Document, Page, Section, Text, remarks
from abline.results.errors import AblineError, require_choice, require_fraction, warn
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, number
from abline.transform.panels import before_and_after
from abline.transform.powers import TITLES, PowerFamily, Powers, simplest
from abline.transform.profile import Profile, Projection

DROP_95 = 1.920729410347062  # half the 95% point of chi-squared on 1 df
NEGLIGIBLE_A_ROW = 0.002  # of log-likelihood, which is 0.4% of the error variance
UNUSUAL_POWER = 3
CURVE_POINTS = 61


@long("Fitting")
def boxcox(
    formula: str,
    data: Any,
    family: PowerFamily = "boxcox",
    *,
    level: float = 0.95,
    weights: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> BoxCox:
    """Find the power of the response under which a linear model is likeliest.

    Args:
        formula: An R formula, such as `Volume ~ Girth`.
        data: A table or a path.
        family: `boxcox` needs a positive response; `yeo_johnson` takes any sign.
        level: The coverage of the profile-likelihood interval.
        weights: A column, or an array, of weights inversely proportional to the variances.
        contrasts: The coding of factors, by name, for `fit()`.
        functions: Your own functions for the formula, by name.
    """
    require_fraction("level", level)
    sample = Sample.learn(
        Specification(parse_formula(formula), weights, contrasts, functions), data
    ).announced()
    result = BoxCox.of(sample, sample.collect("A profile of powers"), family, level)
    warn(*result.warnings)
    return result


def simple_power_for(fit: LinearFit, batch: Batch) -> tuple[Fraction, str] | None:
    """The simple Box–Cox power for some rows of a fit, and the left side that applies it.

    None if 1 is in the interval, or if Box–Cox does not apply. With thousands of rows the interval widens
    to the powers that are as good in practice, so that the advice is log(y) and not y^(1/97).
    """
    try:
        profile = _profile(fit.sample, batch, "boxcox")
    except AblineError:
        return None
    drop = max(DROP_95, NEGLIGIBLE_A_ROW * len(batch))
    if profile.top - profile.loglik(1.0) <= drop or profile.runs_off:
        return None
    power = simplest(*profile.interval(drop), profile.best)
    if power.denominator > 4:  # nobody can read y^(2/17)
        power = min(
            (Fraction(k, n) for n in (1, 2, 3, 4) for k in range(-3 * n, 3 * n)),
            key=lambda one: abs(one - power),
        )
    return None if power == 1 else (power, profile.powers.written(response_of(fit.sample), power))


def response_of(sample: Sample) -> Node:
    response = sample.design.formula.response
    assert response is not None
    return response


def _profile(sample: Sample, batch: Batch, family: PowerFamily) -> Profile:
    name = sample.design.response
    if sample.design.offsets:
        raise AblineError(
            f"An offset is in the units of {name}, which a power would change. Make it a predictor instead."
        )
    powers = Powers.of(batch.y, family, name, lambda row: sample.source.row_names([batch.positions[row]])[0])
    basis = solve_matrix(batch.x.beside(powers.logs * powers.step), batch.weights, tolerance=1e-11).basis
    projection = Projection(batch.x, batch.weights, basis)
    if not projection.has_constant:
        raise AblineError(
            f"Without an intercept, the best power would depend on the units of {name}. Add the intercept."
        )
    if len(batch) < basis.rank + 2:
        raise AblineError(
            f"A power and {count(basis.rank, 'coefficient')} need at least {basis.rank + 2} rows, but there "
            f"are {len(batch)}. Use fewer terms."
        )
    return Profile(powers, projection)


@dataclass(frozen=True, eq=False, repr=False)
class BoxCox(Result):
    """The best power of a response.

    Attributes:
        power: The maximum-likelihood power.
        interval: Its profile-likelihood interval.
        simple: The fraction in the interval with the least denominator; of several, the nearest.
        tests: Likelihood-ratio tests of the powers 0 and 1: `power statistic p_value`.
    """

    power: float
    interval: tuple[float, float]
    simple: Fraction
    tests: Table
    level: float
    warnings: tuple[str, ...]
    sample: Sample = field(kw_only=True)
    likelihood: Profile = field(kw_only=True)

    @classmethod
    def of(cls, sample: Sample, batch: Batch, family: PowerFamily, level: float) -> BoxCox:
        profile, name = _profile(sample, batch, family), sample.design.response
        power, (lowest, highest) = profile.best, profile.powers.limits
        if profile.runs_off:
            raise AblineError(
                f"The likelihood rises without end as the power {'falls' if power < 1 else 'grows'}, so "
                f"{name} has no best power. The model may fit its most extreme rows exactly: use fewer terms."
            )
        low, high = profile.interval(float(tails.critical(level, np.inf)) ** 2 / 2)
        slack = 1e-8 * profile.powers.step  # an exact fit's interval is narrower than the search resolves
        simple = simplest(low - slack, high + slack, power)
        falls = [profile.top - profile.loglik(p) if lowest <= p <= highest else np.inf for p in (0.0, 1.0)]
        statistic = 2 * np.maximum(falls, 0)
        tests = Table(
            {"power": [0, 1], "statistic": statistic, "p_value": tails.chi_squared_tail(statistic, 1)},
            title="Likelihood-ratio tests",
        )
        warnings = []
        if profile.is_exact(float(simple)):
            warnings.append(f"At the power {simple} the model fits exactly, so the tests mean nothing.")
        elif low > UNUSUAL_POWER or high < -UNUSUAL_POWER:
            warnings.append(
                f"So extreme a power often means an outlier, or that {name} varies little about a large "
                "value. Look at the plots before using it."
            )
        found = power, (low, high), simple, tests, level, tuple(warnings)
        return cls(*found, sample=sample, likelihood=profile)

    @property
    def formula(self) -> str:
        """The formula with the simple power on the left."""
        return str(self.formula_at(self.simple))

    def formula_at(self, power: Fraction | float) -> Formula:
        left = self.likelihood.powers.written(response_of(self.sample), power)
        return Formula(parse_expression(left), self.sample.design.formula.right)

    def fit(self, power: Fraction | float | None = None) -> LinearFit:
        """The linear model at the simple power, or another. `predict(original_scale=True)` undoes it."""
        if power is not None and not (isinstance(power, Real) and math.isfinite(power)):
            raise AblineError(f"power must be a number, not {power!r}.")
        formula = self.formula_at(self.simple if power is None else power)
        return fit_linear(self.sample.relearn(formula=formula)).announced()

    def profile(self, powers: Any = None) -> Table:
        """The log-likelihood of the untransformed response at some powers: `power loglik`."""
        lowest, highest = self.likelihood.powers.limits
        if powers is None:
            low, high = np.clip(self.likelihood.interval(4 * DROP_95), lowest, highest)
            reach = 2 * (high - low)  # no transformation and the logarithm are shown unless far off
            landmarks = [p for p in (0, 1) if max(low - reach, lowest) < p < min(high + reach, highest)]
            powers = np.linspace(min([low, *landmarks]), max([high, *landmarks]), CURVE_POINTS)
        powers = np.atleast_1d(np.asarray(powers, dtype=float))
        loglik = [self.likelihood.loglik(p) if lowest <= p <= highest else np.nan for p in powers.tolist()]
        return Table({"power": powers, "loglik": loglik})

    @property
    def title(self) -> str:
        return f"{TITLES[self.likelihood.powers.family]} power: {self.sample.design.formula}"

    @property
    def notes(self) -> list[str]:
        notes, name = self.sample.notes(), self.sample.design.response
        if self.simple != 1 and self.interval[0] <= 1 <= self.interval[1]:
            notes.append(f"The interval holds 1 too, so the data do not demand that {name} be transformed.")
        if self.likelihood.powers.reverses(self.simple):
            notes.append(f"The new response falls as {name} rises, so the coefficients change sign.")
        return notes

    def document(self) -> Document:
        low, high = map(number, self.interval)
        lines = [
            f"Best power: {number(self.power)}  ({100 * self.level:g}% interval {low} to {high})",
            f"Simplest in the interval: {self.simple}{', no transformation' * (self.simple == 1)}",
        ]
        blocks: list[Block] = [Text("\n".join(lines)), Text(self.formula, "code"), self.tests]
        return Document(self.title, [*blocks, *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        cells = {"power": self.power, "conf_low": self.interval[0], "conf_high": self.interval[1]}
        cells |= {"simple": float(self.simple)}
        return Table({name: [value] for name, value in cells.items()} | {"formula": [self.formula]})

    def to_dict(self) -> dict[str, Any]:
        rest = {"tests": self.tests.to_dict(), "notes": [*self.notes, *self.warnings]}
        return self.main_table().to_dict()[0] | rest

    def chart(self, kind: str = "profile") -> Chart:
        """`profile`, or `before_after` for the residuals with and without the simple power."""
        require_choice("kind", kind, ("profile", "before_after"))
        if kind == "profile":
            return self._profile_chart()
        after = self.simple if self.simple != 1 else float(f"{self.power:.3g}")
        return before_and_after(
            fit_linear(self.sample), fit_linear(self.sample.relearn(formula=self.formula_at(after)))
        )

    def page(self) -> Page:
        content: list[Block | Chart] = [*self.document().blocks, self.chart(), self.chart("before_after")]
        return Page(self.title, [Section("", content)])

    def _profile_chart(self) -> Chart:
        curve, loglik, simple = self.profile(), self.likelihood.loglik, float(self.simple)
        low, high = np.clip(self.interval, curve["power"][0], curve["power"][-1])
        inside = np.linspace(low, high, 21)
        heights = self.profile(inside)["loglik"]
        marks: list[Mark] = [
            Band(inside, curve["loglik"].min(), heights, 0, f"{100 * self.level:g}% interval"),
            Line(curve["power"], curve["loglik"], 0),
            Rule(x=self.power, legend=f"Best: {number(self.power, 3)}"),
            Points([simple], [loglik(simple)], "alert", f"Simplest: {self.simple}", size=2),
        ]
        return Chart(
            [Panel(marks, Axis("Power"), Axis("Log-likelihood"))],
            self.title,
            "Any power in the shaded interval suits the data. 1 is no transformation, 1/2 the square root, "
            "0 the logarithm and −1 the reciprocal.",
        )
