"""Tests of association between two variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.dependence.association import TITLES, Alternative, Association, Method, associate, fisher_interval
from abline.dependence.null_distributions import SPEARMAN_EXACT_UP_TO
from abline.dependence.paired import Paired
from abline.dependence.ranks import Ranks
from abline.results.chart import Axis, Chart, Panel, Points
from abline.results.errors import AblineError, require_choice, require_count, require_fraction, warn
from abline.results.hypothesis_test import Test
from abline.results.waiting import long
from abline.results.wording import number

FEW_FOR_APPROXIMATION = 10


@dataclass(frozen=True, repr=False, kw_only=True)
class CorrelationTest(Test):
    """A Test whose plot shows the pairs, or their ranks for a rank correlation."""

    pairs: Paired
    ranked: bool

    @property
    def n(self) -> int:
        """The number of complete pairs."""
        return len(self.pairs.values)

    def chart(self) -> Chart:
        x, y = Ranks.of(self.pairs.values).midranks() if self.ranked else self.pairs.values.T
        across, up = (Axis("Rank of " * self.ranked + name) for name in self.pairs.names)
        return Chart(
            [Panel([Points(x, y)], across, up, f"{self.method}: {number(self.estimate or 0.0, 3)}")],
            reading="A correlation sums up a straight cloud. A curve, clusters or a far point mislead it.",
        )


@long("Testing")
def cor_test(
    x: Any,
    y: Any,
    method: Method = "pearson",
    *,
    alternative: Alternative = "two_sided",
    level: float = 0.95,
) -> CorrelationTest:
    """Test whether two variables are associated, as R's `cor.test`.

    Args:
        x: A vector. Pairs with a missing value are left out.
        y: Another, as long.
        method: The coefficient.
        alternative: `greater` tests for positive association and `less` for negative.
        level: The coverage of the interval, which is one-sided if the test is.
    """
    require_choice("method", method, list(TITLES))
    require_choice("alternative", alternative, ("two_sided", "greater", "less"))
    require_fraction("level", level)
    pairs = Paired.of(x, y, "A test of correlation")
    found, n = associate(pairs.values, method), len(pairs.values)
    ends = fisher_interval(found.r, found.n, method, level if alternative == "two_sided" else 2 * level - 1)
    low, high = (None if np.isnan(end[0, 1]) else float(end[0, 1]) for end in ends)
    if low is not None:
        low, high = -1.0 if alternative == "less" else low, 1.0 if alternative == "greater" else high
    rough = method != "pearson" and not found.exact[0, 1] and n < FEW_FOR_APPROXIMATION
    warnings = [f"With ties among only {n} pairs, the p-value is a rough approximation."] * rough
    warn(*warnings)
    symbol, statistic = _statistic(found, n)
    sided = [f"One-sided: the alternative is that the association is {alternative} than zero."]
    return CorrelationTest(
        f"{TITLES[method]} of {pairs.names[0]} and {pairs.names[1]}",
        statistic,
        float(found.p_values(alternative)[0, 1]),
        n - 2 if method == "pearson" else None,
        symbol,
        float(found.r[0, 1]),
        low,
        high,
        level,
        notes=[*pairs.notes, *_source_of_p(found, n), *sided * (alternative != "two_sided")],
        warnings=warnings,
        pairs=pairs,
        ranked=method != "pearson",
    )


def _statistic(found: Association, n: int) -> tuple[str, float]:
    """As R reports it: Σ d² for Spearman, and the concordant pairs for Kendall's exact test."""
    r, exact = float(found.r[0, 1]), found.exact[0, 1]
    if found.method == "spearman":
        squares = (1 - r) * (n**3 - n) / 6
        return "S", float(round(squares)) if exact else squares
    if exact:
        return "T", float(round((1 + r) * n * (n - 1) / 4))
    return "t" if found.method == "pearson" else "z", float(found.statistic[0, 1])


def _source_of_p(found: Association, n: int) -> list[str]:
    if found.method == "pearson":
        return []
    if not found.exact[0, 1]:
        return [f"The p-value is from the {'normal' if found.method == 'kendall' else 't'} approximation."]
    series = found.method == "spearman" and n > SPEARMAN_EXACT_UP_TO
    return ["The p-value is from an Edgeworth series." if series else "The p-value is exact."]


@long("Testing")
def tail_tau(x: Any, y: Any, groups: int = 3) -> float:
    """How consistently y is higher where x is high than where x is low, from −1 to 1.

    It is the mean of sign(yⱼ − yᵢ) over i with x at or below its 1/`groups` quantile and j with x at or
    above its 1 − 1/`groups` quantile.

    Args:
        x: A vector. Pairs with a missing value are left out.
        y: Another, as long.
        groups: 3 compares the outer thirds, 4 the outer quarters, and so on.
    """
    require_count("groups", groups, least=2)
    pairs = Paired.of(x, y, "The tail tau")
    across, up = pairs.values.T
    if groups > len(across):
        raise AblineError(f"groups is {groups}, but there are only {len(across)} complete pairs.")
    # The rows within a quantile are found by rank: in floating point, 1 - 1/3 of 27 is more than 18.
    rank = (len(across) - 1) // groups
    bottom, top = np.sort(across)[[rank, -1 - rank]]
    low, high = np.sort(up[across <= bottom]), np.sort(up[across >= top])
    if groups > 2 and bottom == top:
        warn(
            f"So many values of {pairs.names[0]} equal {number(top)} that they are in both tails, which "
            "pulls the tail tau towards zero."
        )
    below, not_above = np.searchsorted(low, high, "left"), np.searchsorted(low, high, "right")
    return float((below + not_above - len(low)).sum() / (len(low) * len(high)))
