"""Little's (1988) test that values are missing completely at random."""

import math

import numpy as np

from abline.dependence.gaussian_ml import Patterns, gaussian_ml
from abline.incomplete.collinear import derived_variables
from abline.incomplete.variables import Variable, Variables, names_of
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test

METHOD = "Little's test of missing completely at random"
MOST_COLUMNS = 100
LEAST_ROWS, LEAST_SHARE = 10, 0.05  # the mean of a rarer level's indicator is far from normal


def little_test(variables: Variables) -> Test:
    """NaN, with the reason in its notes, if the test cannot be run."""
    used = variables.informative()
    derived = derived_variables(used)
    blocks = {v: block for v in used if v not in derived and (block := _block(v)).size}
    notes = []
    if factors := [variable for variable in blocks if not variable.numeric]:
        notes.append(f"The common levels of {names_of(factors)} enter as indicators.")
    if aside := [variable for variable in variables.all if variable not in blocks]:
        notes.append(
            f"Left out of the test, as empty, constant, collinear or identifying: {names_of(aside)}."
        )
    try:
        statistic, df = _statistic(blocks)
    except AblineError as error:
        return Test(
            METHOD, math.nan, math.nan, math.nan, "Chi-squared", notes=[f"There is no test. {error}", *notes]
        )
    p_value = float(tails.chi_squared_tail(statistic, df))
    return Test(METHOD, statistic, p_value, df, "Chi-squared", notes=[_reading(p_value), *notes])


def _block(variable: Variable) -> np.ndarray:
    if variable.numeric:
        return variable.block
    counts = (variable.block[variable.present] > 0).sum(axis=0)
    return variable.block[:, counts >= max(LEAST_ROWS, LEAST_SHARE * len(variable.present))]


def _statistic(blocks: dict[Variable, np.ndarray]) -> tuple[float, int]:
    """The squared distances of each pattern's means from the maximum-likelihood ones, and their df."""
    names = [variable.name for variable, block in blocks.items() for _ in block.T]
    if len(names) > MOST_COLUMNS:
        raise AblineError(
            f"It is limited to {MOST_COLUMNS} columns, and these make {len(names):,}. Give columns=."
        )
    if len(blocks) < 2 or not any(len(variable.absent) for variable in blocks):
        raise AblineError("It needs two usable columns, and missing values in one.")
    values = np.hstack(list(blocks.values()))
    found, means = gaussian_ml(values, names, every_pair=False), Patterns.of(values).means()
    if found.warnings:
        raise AblineError(" ".join(found.warnings))
    df = int(means.observed.sum()) - len(names)
    if not df:
        raise AblineError("No column is observed in two patterns, so there is nothing to compare.")
    precision = np.linalg.inv(found.cov)
    distances = means.filled(found.mean, precision)[0]
    return float(np.sum((distances @ precision) * distances)), df


def _reading(p_value: float) -> str:
    if p_value < 0.05:
        return (
            "The means differ between the patterns, so the gaps are not completely random, and the complete "
            "rows may mislead."
        )
    return (
        "The means do not clearly differ between the patterns. That does not show that the gaps are random."
    )
