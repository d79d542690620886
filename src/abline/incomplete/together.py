"""Whether two columns go missing in the same rows."""

import numpy as np

from abline.incomplete.variables import Variable
from abline.numerics.tails import chi_squared_tail
from abline.results.errors import AblineError, warn
from abline.results.hypothesis_test import Test
from abline.results.wording import count, number, p_value

LEAST_EXPECTED = 5


def independence_test(a: Variable, b: Variable, correct: bool) -> Test:
    """Pearson's test of the 2 × 2 table of absence, as R's `chisq.test`."""
    if a is b:
        raise AblineError(f"The test needs two different columns, not {a.name} twice.")
    for variable in (a, b):
        if not len(variable.absent) or not len(variable.present):
            which = "Every" if len(variable.absent) else "No"
            raise AblineError(f"{which} value of {variable.name} is missing: there is nothing to test.")
    observed = np.bincount(2 * a.gaps + b.gaps, minlength=4).reshape(2, 2)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0) / observed.sum())
    excess = abs(observed[1, 1] - expected[1, 1])  # the same in all four cells
    statistic = float((max(excess - 0.5, 0.0) if correct else excess) ** 2 * np.sum(1 / expected))
    note = (
        f"Both are missing in {count(observed[1, 1], 'row')}, where independence would give "
        f"{number(expected[1, 1], 3)}. Only {a.name} is missing in {observed[1, 0]:,}, and only {b.name} in "
        f"{observed[0, 1]:,}."
    )
    warnings = []
    if expected.min() < LEAST_EXPECTED:
        from scipy.stats import fisher_exact

        warnings.append(
            f"A cell expects only {number(expected.min(), 2)} rows, so the chi-squared p-value is rough. "
            f"Fisher's exact test gives {p_value(fisher_exact(observed).pvalue)}."
        )
    warn(*warnings)
    method = f"Chi-squared test that {a.name} and {b.name} go missing independently"
    if correct:
        method += ", with Yates's correction"
    chance = float(chi_squared_tail(statistic, 1))
    return Test(method, statistic, chance, 1, "chi-squared", notes=[note], warnings=warnings)
