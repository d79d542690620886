"""Tests between nested fits."""

from itertools import pairwise

import numpy as np

from abline.models.fit import Fit
from abline.models.model import Member
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.waiting import long


@long("Comparing the fits")
def anova(*fits: Fit) -> Table:
    """Test each fit against the one before it: `df_residual deviance df statistic p_value`.

    The test is F or a likelihood ratio, as suits the family. Fits to different rows, of different responses
    or not nested are refused. One fit alone gives its own analysis of variance.
    """
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise AblineError("anova takes fits, as in ab.anova(smaller, larger).")
    if len(fits) == 1:
        return fits[0].anova()
    if len(verbs := dict.fromkeys(fit.verb for fit in fits)) > 1:
        raise AblineError(f"The fits are of different kinds ({', '.join(verbs)}), so they are not nested.")
    for fit in fits:
        fit.require(Member.COEFFICIENTS, Member.NESTING)
        if not fit.estimation.converged:
            fit.refuse(Member.NESTING.value, "it did not converge")
    used = [fit.comparable() for fit in fits]
    degrees = [fit.comparison_df for fit in used]
    largest, tests = used[int(np.argmin(degrees))], []
    for (a, b), (df_a, df_b) in zip(pairwise(used), pairwise(degrees), strict=True):
        smaller, larger = (a, b) if df_a >= df_b else (b, a)
        smaller.require_within(larger)
        tests.append(larger.test_against(smaller, largest))
    columns = {
        "model": [fit.formula for fit in used],
        "df_residual": degrees,
        "deviance": [fit.statistics().get("deviance", np.nan) for fit in used],
        "df": [np.nan, *-np.diff(degrees)],
        "statistic": [np.nan, *(test.statistic for test in tests)],
        "p_value": [np.nan, *(test.p_value for test in tests)],
    }
    notes = dict.fromkeys(note for test in tests for note in (*test.notes, *test.warnings))
    title = f"{tests[0].method} of each model against the one before"
    return Table(columns, title=title, notes=list(notes), stars=True, blank="")
