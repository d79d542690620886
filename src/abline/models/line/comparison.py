"""Every line through the same points, side by side."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from abline.data.open import open_source
from abline.models.line.charts import comparison_chart
from abline.models.line.methods import METHODS, Straight
from abline.models.line.model import LineModel
from abline.models.line.points import Scatter
from abline.models.line.uncertainty import line_estimates
from abline.results.errors import AblineError, require_fraction, require_seed, warn
from abline.results.remark import warnings_of
from abline.results.table import Table
from abline.results.waiting import long

NO_LINE = Straight(np.nan, np.nan, np.nan)


@long("Fitting")
def lines(
    formula: str,
    data: Any,
    *,
    intervals: bool = False,
    level: float = 0.95,
    frequency: Any = None,
    seed: int | None = 0,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Table:
    """Fit every resistant and geometric line: `method intercept slope`.

    Its plot shows them all; `plot("groups")` and `plot("distances")` show how they are made.

    Args:
        formula: A formula with one predictor, such as `weight ~ height`.
        data: A table, a dict of columns, or a path.
        intervals: Add an interval for each slope.
        level: The intervals' coverage.
        frequency: A column, or an array, of how many times each row occurred.
        seed: For the bootstrap behind the intervals.
        functions: Your own functions for the formula, by name.
    """
    require_seed(seed)
    require_fraction("level", level)
    sample = (
        LineModel(formula=formula, frequency=frequency, functions=functions)
        .learn(open_source(data))
        .announced()
    )
    points, found, warnings = Scatter.of(sample), {}, list[str]()
    for method in METHODS:
        try:
            found[method] = points.line(method)
            warnings += warnings_of(points.remarks(method))
        except AblineError as error:
            warnings.append(str(error))
    every, notes = [found.get(method, NO_LINE) for method in METHODS], sample.notes()
    columns: dict[str, Any] = {
        "method": list(METHODS),
        "intercept": [straight.intercept for straight in every],
        "slope": [straight.slope for straight in every],
    }
    if intervals:
        names = sample.design.layout.names
        tidy = {
            m: line_estimates(names, points.x, points.y, s, m, seed).tidy(level) for m, s in found.items()
        }
        for end in ("conf_low", "conf_high"):
            columns[end] = [tidy[method][end][1] if method in tidy else np.nan for method in METHODS]
        notes.append(
            f"{100 * level:g}% intervals for the slope: Sen's for theil_sen, Student's for ols, and "
            "otherwise the bootstrap's."
        )
    warnings = list(dict.fromkeys(warnings))
    warn(*warnings)
    return Table(
        columns,
        title=f"Lines for {sample.design.formula}",
        notes=[*notes, *warnings],
        chart=partial(comparison_chart, points, found),
    )
