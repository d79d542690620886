"""Powers that make several variables jointly as normal as they can be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from abline.dependence.numeric_table import numeric_table
from abline.formula.syntax import Name
from abline.numerics import tails
from abline.results.chart import Chart
from abline.results.document import Document, remarks
from abline.results.errors import AblineError, require_fraction
from abline.results.named import Named
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing
from abline.transform.panels import qq_panel
from abline.transform.powers import TITLES, PowerFamily, Powers, as_term, evaluated, simplest
from abline.transform.profile import Profile, Projection

NUDGE = 1e-4  # in steps of a family, for derivatives
MOST_ITERATIONS = 100
DEPENDENT = 1e-12  # the least eigenvalue of correlations that are taken to be of distinct variables


@long("Finding the powers")
def power_transform(
    data: Any, columns: Sequence[str] | None = None, family: PowerFamily = "boxcox", *, level: float = 0.95
) -> JointPowers:
    """Estimate a power for each column, by maximum likelihood under joint normality.

    Args:
        data: A table or a path.
        columns: The columns. The default is every numeric one.
        family: `boxcox` needs positive values; `yeo_johnson` takes any sign.
        level: The coverage of the Wald intervals, from which the simple powers are taken.
    """
    require_fraction("level", level)
    table = numeric_table(data, columns, purpose="power_transform")
    names, rows = table.names, np.flatnonzero(~np.isnan(table.values).any(axis=1))
    if len(rows) < len(names) + 2:
        raise AblineError(
            f"{count(len(names), 'power needs', 'powers need')} at least {len(names) + 2} complete rows, but "
            f"there are {len(rows)}. Name fewer columns."
        )
    families = [
        Powers.of(column[rows], family, name, lambda row: table.source.row_names([rows[row]])[0])
        for name, column in zip(names, table.values.T, strict=True)
    ]
    likelihood = _JointLikelihood(names, families)
    power, se = likelihood.maximum()
    top = likelihood.loglik(power)
    statistic = np.array([max(2 * (top - likelihood.loglik(np.full(len(names), p))), 0) for p in (0.0, 1.0)])
    tests = {"hypothesis": ["all powers 0", "all powers 1"], "statistic": statistic, "df": [len(names)] * 2}
    notes = list(table.notes)
    if left_out := len(table.values) - len(rows):
        notes.append(f"{left_out:,} of {count(len(table.values), 'row')} left out for missing values.")
    return JointPowers(
        Named(names, power),
        Named(names, se),
        Table(
            tests | {"p_value": tails.chi_squared_tail(statistic, len(names))}, title="Likelihood-ratio tests"
        ),
        level,
        tuple(notes),
        families=families,
    )


@dataclass(frozen=True)
class _JointLikelihood:
    names: Sequence[str]
    families: Sequence[Powers]

    def loglik(self, powers: np.ndarray) -> float:
        """Up to a constant. Minus infinity where a power would overflow."""
        pairs = list(zip(self.families, powers.tolist(), strict=True))
        if not all(family.limits[0] <= power <= family.limits[1] for family, power in pairs):
            return -np.inf
        columns = self._columns(powers)
        lengths = np.linalg.norm(columns, axis=1)
        units = columns / lengths[:, None]
        eigenvalues, vectors = np.linalg.eigh(units @ units.T)
        if eigenvalues[0] < DEPENDENT:
            tied = [name for name, share in zip(self.names, vectors[:, 0], strict=True) if abs(share) > 1e-3]
            raise AblineError(
                f"Some powers of {listing(tied)} are linearly dependent, so their joint likelihood has no "
                "maximum. Leave one of them out."
            )
        log_volume = np.log(eigenvalues).sum() / 2 + np.log(lengths).sum()
        return sum(family.log_jacobian(power) for family, power in pairs) - columns.shape[1] * log_volume

    def maximum(self) -> tuple[np.ndarray, np.ndarray]:
        """The powers and their standard errors, by Newton's method from each variable's own best."""
        mean, steps = Projection.on_mean(len(self.families[0].y)), self._steps
        powers = np.array([Profile(family, mean).best for family in self.families])
        height = self.loglik(powers)
        for _ in range(MOST_ITERATIONS):
            gradient, information = self._derivatives(powers)
            values, vectors = np.linalg.eigh(information)
            inverse = (vectors / np.abs(values)) @ vectors.T  # uphill even where it is not concave
            move = inverse @ gradient
            if values[0] > 0 and gradient @ move < 1e-11 * len(mean.roots):
                return powers + move * steps, np.sqrt(inverse.diagonal()) * steps
            for shrink in 0.5 ** np.arange(30):
                if (higher := self.loglik(powers + shrink * move * steps)) > height:
                    powers, height = powers + shrink * move * steps, higher
                    break
            else:
                break
        raise AblineError(
            f"The joint powers of {listing(self.names)} did not converge. Some may be nearly functions of "
            "others: name fewer columns."
        )

    @property
    def _steps(self) -> np.ndarray:
        return np.array([family.step for family in self.families])

    def _columns(self, powers: np.ndarray) -> np.ndarray:
        """Variables × rows, centred."""
        columns = np.array([family.values(p) for family, p in zip(self.families, powers, strict=True)])
        return columns - columns.mean(axis=1, keepdims=True)

    def _derivatives(self, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and minus the Hessian, with each power in its family's steps."""
        below, here, above = (self._columns(powers + side * NUDGE * self._steps) for side in (-1, 0, 1))
        lengths, rows = np.linalg.norm(here, axis=1, keepdims=True), here.shape[1]
        first, second = (
            (above - below) / (2 * NUDGE * lengths),
            (above - 2 * here + below) / lengths / NUDGE**2,
        )
        here /= lengths
        precision = np.linalg.inv(here @ here.T)
        slopes = precision @ (here @ first.T)
        left = first - slopes.T @ here
        curvature = precision * (left @ left.T) - slopes * slopes.T
        curvature += np.diag((precision @ (here @ second.T)).diagonal())
        jacobian = np.array([family.logs.sum() for family in self.families]) * self._steps
        return jacobian - rows * slopes.diagonal(), rows * curvature


@dataclass(frozen=True, eq=False, repr=False)
class JointPowers(Result):
    """Powers for several variables at once.

    Attributes:
        power: The maximum-likelihood powers.
        se: Their standard errors.
        tests: Likelihood-ratio tests that all powers are 0, and that all are 1.
    """

    power: Named
    se: Named
    tests: Table
    level: float
    notes: tuple[str, ...]
    families: Sequence[Powers] = field(kw_only=True)

    @property
    def simple(self) -> dict[str, Fraction]:
        """For each variable, the simplest fraction in its interval."""
        ends = zip(*self._interval, self.power, strict=True)
        return {name: simplest(*end) for name, end in zip(self.power.keys(), ends, strict=True)}

    @property
    def terms(self) -> list[str]:
        """Each variable at its simple power, ready for the right side of a formula."""
        return [as_term(text) for text in self._expressions]

    def tidy(self) -> Table:
        """`variable power std_error conf_low conf_high simple term`."""
        low, high = self._interval
        columns = {"variable": list(self.power.keys()), "power": self.power, "std_error": self.se}
        simple = [str(power) for power in self.simple.values()]
        return Table(columns | {"conf_low": low, "conf_high": high, "simple": simple, "term": self.terms})

    def document(self) -> Document:
        title = f"{TITLES[self.families[0].family]} powers for joint normality"
        return Document(title, [self.tidy(), self.tests, *remarks(self.notes)])

    def chart(self) -> Chart:
        panels = []
        for name, family, text in zip(self.power.keys(), self.families, self._expressions, strict=True):
            after = evaluated(text, {name: family.y})
            panels += [qq_panel(family.y, name, f"Before: {name}"), qq_panel(after, text, f"After: {text}")]
        return Chart(
            panels,
            "Normal QQ plots before and after the simple powers",
            "Points on the line are normal. The powers also straighten the relations among the variables, "
            "so one need not be the best for its own variable alone.",
            columns=2 if len(panels) <= 6 else 4,
            panel_size=(3.6, 2.6),
        )

    @property
    def _interval(self) -> tuple[np.ndarray, np.ndarray]:
        reach = tails.critical(self.level, np.inf) * self.se.values()
        return self.power.values() - reach, self.power.values() + reach

    @property
    def _expressions(self) -> list[str]:
        pairs = zip(self.families, self.simple.items(), strict=True)
        return [family.written(Name(name), power) for family, (name, power) in pairs]
