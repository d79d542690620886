"""How a system describes itself: its statistics, tables, sentences and plots."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.inference.wald import wald_test
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import endogenous_names
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import listing, number

if TYPE_CHECKING:
    from abline.models.system.fit import SystemFit


def statistics(fit: SystemFit) -> dict[str, Any]:
    rows, size, rank = fit.sample.census.used, len(fit.equations), fit.estimates.basis.rank
    found: dict[str, Any] = {"nobs": rows, "equations": size, "df_residual": size * rows - rank}
    found |= {"deviance": float(fit.joint.products.trace())}
    for name, equation in fit.equations.items():
        found |= {f"{name}_{key}": equation.statistics()[key] for key in ("sigma", "r2")}
    if not fit.parts.instrumented:
        loglik, parameters = _loglik(fit), rank + size * (size + 1) // 2
        found |= {
            "loglik": loglik,
            "aic": 2 * parameters - 2 * loglik,
            "bic": math.log(rows) * parameters - 2 * loglik,
        }
    return found | (
        {"iterations": fit.joint.iterations, "converged": fit.joint.converged} if fit.iterate else {}
    )


def _loglik(fit: SystemFit) -> float:
    """With the covariance of the errors at its maximum, given the coefficients."""
    rows, size = fit.sample.census.used, len(fit.equations)
    sign, log_determinant = np.linalg.slogdet(fit.joint.products / rows)
    if sign <= 0 or np.linalg.eigvalsh(_correlations(fit.joint.products))[0] < 1e-11:
        return math.inf
    log_weights = getattr(fit.parts.singles[0], "log_weights", 0.0)
    return float(size * log_weights - rows * (size * (math.log(2 * math.pi) + 1) + log_determinant)) / 2


def independence(fit: SystemFit) -> Test:
    if fit.parts.instrumented:
        fit.refuse("test of independence with instruments", "it holds for least-squares residuals only")
    correlations = _correlations(fit.joint.first_products)[np.triu_indices(len(fit.equations), 1)]
    statistic = float(fit.sample.census.used * correlations @ correlations)
    return wald_test("Breusch–Pagan test of independent equations", statistic, len(correlations), math.inf)


def equation_blocks(fit: SystemFit) -> list[Block]:
    blocks: list[Block] = []
    for name, equation in fit.equations.items():
        title, single = f"{name}: {equation.formula}", equation.single
        if isinstance(single, IvFit) and (names := endogenous_names(single.sample, single.first)):
            title += f", with {listing(names)} endogenous"
        blocks += [equation.estimates.summary_table(title), *equation.blocks_after()]
    return blocks


def system_blocks(fit: SystemFit) -> list[Block]:
    names = list(fit.equations)
    columns = {" ": names} | dict(zip(names, _correlations(fit.joint.products), strict=True))
    blocks: list[Block] = [Table(columns, title="Correlations of the residuals")]
    if any(isinstance(single, IvFit) and single.first.roles.endogenous for single in fit.parts.singles):
        blocks.append(fit.diagnostics())
    if fit.parts.instrumented:
        return [*blocks, Text(f"Instruments: {fit.options()['instruments']}")]
    test = independence(fit)
    return [*blocks, Text(f"{test.method}: {test.describe()}")]


def plain_words(fit: SystemFit) -> list[str]:
    return [
        f"In {name}, the coefficient of {row['term']} on {equation.sample.design.response} is "
        f"{number(row['estimate'], 3)} (95% interval {number(row['conf_low'], 3)} to "
        f"{number(row['conf_high'], 3)})."
        for name, equation in fit.equations.items()
        for row in equation.tidy().to_dict()[equation.sample.design.layout.intercept :]
        if math.isfinite(row["std_error"])
    ]


def stacked(tables: Mapping[str, Table], notes: bool = True) -> Table:
    """The equations' tables, one under another."""
    first = next(iter(tables.values()))
    columns = {"equation": np.repeat(np.array(list(tables), dtype=object), [len(t) for t in tables.values()])}
    return Table(
        columns | {name: np.concatenate([table[name] for table in tables.values()]) for name in first},
        index=first.index_at(np.tile(np.arange(len(first)), len(tables))),
        title=first.title,
        notes=list(dict.fromkeys(note for table in tables.values() for note in table.notes if notes)),
        headers=first.headers | {"equation": ""} if first.headers else None,
        stars=first.stars,
        blank=first.blank,
    )


def chart_of_equations(fit: SystemFit, kind: str, equation: str | None = None, **options: Any) -> Chart:
    """One equation's plot, or the panels of them all."""
    if equation is not None:
        return fit.equation(equation).chart(kind, **options)
    drawn = {
        name: own
        for name, own in fit.equations.items()
        if kind == "diagnostics" or own.sample.design.layout.terms
    }
    charts = {name: own.chart(kind, **options) for name, own in (drawn or fit.equations).items()}
    panels = [
        replace(
            panel, title=": ".join(filter(None, [name, panel.title or chart.title.partition(" fit ")[2]]))
        )
        for name, chart in charts.items()
        for panel in chart.panels
    ]
    first = next(iter(charts.values()))
    title = "The data and the fit" if kind == "fit" else first.title
    return Chart(panels, title, first.reading, columns=4 if kind == "diagnostics" else None)


def _correlations(products: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.nan))
    return products / np.outer(lengths, lengths)
