"""The power under which some values look most normal to the Shapiro–Wilk test."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from abline.data.convert import to_floats
from abline.numerics.shapiro_wilk import MOST_VALUES, shapiro_wilk
from abline.results import wording
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule
from abline.results.document import Block, Document, Text, remarks
from abline.results.errors import AblineError, require_choice, warn
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, number
from abline.transform.panels import qq_panel
from abline.transform.powers import TITLES, PowerFamily, Powers, simplest
from abline.transform.profile import crossing, summit

REJECT_BELOW = 0.05
CURVE_POINTS = 121


@long("Testing")
def shapiro_scan(x: Any, family: PowerFamily = "boxcox") -> ShapiroScan:
    """Shapiro's test of normality at every power of some values.

    For a regression use `boxcox`: it is the errors that should be normal, not the response.

    Args:
        x: The values. Missing ones are left out.
        family: `boxcox` needs positive values; `yeo_johnson` takes any sign.
    """
    values = to_floats(x, "x")
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) < 4:
        raise AblineError(f"shapiro_scan needs at least 4 values, but has {len(rows)}.")
    powers = Powers.of(values[rows], family, "x", lambda row: str(rows[row] + 1))
    best = summit(lambda power: _test(powers, power)[0], powers)
    statistic, p_value = _test(powers, best)
    low, high = (_last_accepted(powers, best, limit) for limit in powers.limits)
    notes = [f"{count(len(values) - len(rows), 'missing value')} left out."] * (len(rows) < len(values))
    warnings = [f"The p-values are only known to be accurate for up to {MOST_VALUES:,} values."]
    warnings *= len(rows) > MOST_VALUES
    warn(*warnings)
    return ShapiroScan(
        best,
        statistic,
        p_value,
        (low, high) if p_value > REJECT_BELOW else None,
        tuple(notes),
        tuple(warnings),
        powers=powers,
    )


def _test(powers: Powers, power: float) -> tuple[float, float]:
    lowest, highest = powers.limits
    return shapiro_wilk(powers.values(power)) if lowest <= power <= highest else (np.nan, np.nan)


def _last_accepted(powers: Powers, best: float, limit: float) -> float:
    def margin(power: float) -> float:
        return _test(powers, power)[1] - REJECT_BELOW

    inner, outer = (best, margin(best)), (limit, margin(limit))
    if inner[1] <= 0 or outer[1] > 0:
        return float(np.copysign(np.inf, limit - best))
    return crossing(margin, inner, outer, 1e-9 * powers.step)


@dataclass(frozen=True, eq=False, repr=False)
class ShapiroScan(Result):
    """Normality over the powers.

    Attributes:
        power: The power with the greatest W, and so the greatest p-value.
        statistic: W at that power.
        p_value: Its p-value, which is too kind, since the power was chosen to raise it.
        accepted: The range of powers with p above 0.05, or None if there is none.
    """

    power: float
    statistic: float
    p_value: float
    accepted: tuple[float, float] | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    powers: Powers = field(kw_only=True)

    @property
    def simple(self) -> Fraction | None:
        """The simplest accepted power."""
        return simplest(*self.accepted, self.power) if self.accepted else None

    def scan(self, powers: Any = None) -> Table:
        """The test at some powers: `power statistic p_value`."""
        if powers is None:
            reach = 1.5 * self.powers.step
            low, high = np.clip([min(self.power - reach, 0), max(self.power + reach, 1)], *self.powers.limits)
            powers = np.union1d(np.linspace(low, high, CURVE_POINTS), [self.power])
        powers = np.atleast_1d(np.asarray(powers, dtype=float))
        statistic, p_value = np.array([_test(self.powers, power) for power in powers.tolist()]).T
        return Table({"power": powers, "statistic": statistic, "p_value": p_value})

    def document(self) -> Document:
        lines = [
            f"Best power: {number(self.power)}  (W = {number(self.statistic)}, "
            f"{wording.p_value(self.p_value)})",
            "No power makes the values pass at 5%.",
        ]
        if self.accepted:
            low, high = map(number, self.accepted)
            lines[1] = f"Not rejected at 5%: {low} to {high}; the simplest is {self.simple}"
        blocks: list[Block] = [Text("\n".join(lines)), self.scan([-2, -1, -0.5, 0, 0.5, 1, 2])]
        title = f"Shapiro–Wilk test over {TITLES[self.powers.family]} powers"
        return Document(title, [*blocks, *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        return self.scan()

    def to_dict(self) -> dict[str, Any]:
        best = {name: getattr(self, name) for name in ("power", "statistic", "p_value", "accepted")}
        return best | {"scan": self.scan().to_dict(), "notes": [*self.notes, *self.warnings]}

    def chart(self, kind: str = "scan") -> Chart:
        """`scan`, or `before_after` for the QQ plots without and with the best power."""
        require_choice("kind", kind, ("scan", "before_after"))
        if kind == "before_after":
            after = self.powers.values(self.power)
            panels = [
                qq_panel(self.powers.y, "x", "As given"),
                qq_panel(
                    (after - after.mean()) / after.std(),
                    "Standardised",
                    f"At the power {number(self.power, 3)}",
                ),
            ]
            return Chart(panels, "Normal QQ plots", "Normal values stay within the grey envelope.")
        curve = self.scan()
        marks: list[Mark] = [Rule(y=REJECT_BELOW, legend="5%")]
        column, label, top = "p_value", "Shapiro's p", self.p_value
        if self.p_value < 1e-3:  # the p-values would all lie on the axis
            marks, column, label, top = [], "statistic", "Shapiro's W", self.statistic
        marks += [
            Line(curve["power"], curve[column], 0),
            Points([self.power], [top], "alert", f"Best: {number(self.power, 3)}", size=2),
        ]
        reading = "The higher the curve, the more normal the values look at that power."
        return Chart([Panel(marks, Axis("Power"), Axis(label))], self.document().title, reading)
