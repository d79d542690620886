"""The analysis of deviance."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from abline.inference.anova import TITLES, comparisons
from abline.inference.wald import wald_test
from abline.models.glm.maximise import maximise
from abline.models.glm.problem import Problem
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.glm.fit import GlmFit


def deviance_test(gain: float, df: int, largest: GlmFit) -> Test:
    """Chi-squared if the dispersion is known, else F with that of the `largest` fit."""
    dispersion, df_dispersion = largest.record.dispersion, largest.record.df_dispersion
    gain = max(gain, 0.0) if df else math.nan
    scaled = gain / dispersion if dispersion else math.inf if gain > 0 else math.nan
    return wald_test(
        "Likelihood-ratio test" if math.isinf(df_dispersion) else "F test", scaled, df, df_dispersion
    )


def analysis_of_deviance(fit: GlmFit, type: int) -> Table:
    """Each term's fall in deviance, from fits with and without it."""
    layout, record = fit.sample.design.layout, fit.record
    problem = Problem(fit.sample.cached(), fit.distribution, record.max_iterations)

    @cache
    def fitted(columns: tuple[int, ...]) -> tuple[float, int]:
        if len(columns) == len(layout.names):
            return record.deviance, record.rank
        try:
            maximum = maximise(replace(problem, columns=columns))
        except AblineError:
            return math.nan, len(columns)
        return maximum.point.deviance if maximum.point.converged else math.nan, maximum.frame.rank

    gains, degrees = [], []
    for term, present, _ in comparisons(layout, type):
        without, within = fitted(tuple(present)), fitted(tuple(sorted([*present, *term.columns])))
        degrees.append(within[1] - without[1])
        gains.append(max(without[0] - within[0], 0.0) if degrees[-1] else 0.0)
    tests = [deviance_test(gain, df, fit) for gain, df in zip(gains, degrees, strict=True)]
    columns = {
        "term": [*(term.label for term in layout.terms), "Residuals"],
        "df": [*degrees, fit.df_residual],
        "deviance": [*gains, record.deviance],
        "statistic": [*(test.statistic for test in tests), math.nan],
        "p_value": [*(test.p_value for test in tests), math.nan],
    }
    notes = ["A term with no degrees of freedom is aliased with others."] * (not all(degrees))
    notes += ["A blank deviance needs a smaller model that could not be fitted."] * bool(
        np.isnan(gains).any()
    )
    notes += ["θ is held at its estimate; ab.anova of two fits estimates it for each."] * record.free_theta
    statistic, tail = (
        ("F value", "Pr(>F)") if fit.distribution.free_dispersion else ("LR Chisq", "Pr(>Chisq)")
    )
    headers = {"term": "", "df": "Df", "deviance": "Deviance", "statistic": statistic, "p_value": tail}
    title = f"Analysis of deviance of {fit.sample.design.response} ({TITLES[type]})"
    return Table(columns, title=title, headers=headers, notes=notes, stars=True, blank="")
