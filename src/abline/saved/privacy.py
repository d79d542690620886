"""What a file withholds because it would be a row, and what it says of the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from abline.data.columns import Numbers
from abline.formula.design import MAIN, Batch, Design
from abline.incomplete.pool import PooledFit
from abline.inference.covariance import Cluster
from abline.models.fit import Fit
from abline.models.mixed.predictor import MixedPredictor
from abline.models.predictor import Predictor
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError
from abline.results.wording import count

FEWEST_ROWS = 3  # the mean of one row is that row, and that of two gives each to whoever knows the other


def _small(fit: Fit, numbers: Callable[[Batch], np.ndarray], size: int) -> np.ndarray:
    """Marks the groups of too few rows. A row that has a frequency counts once."""
    try:
        rows = sum(fit.sample.map(lambda batch: np.bincount(numbers(batch), minlength=size), repeated=False))
    except AblineError:  # the data has changed since the fit, so any group may be small
        return np.ones(size, dtype=bool)
    return np.asarray((rows > 0) & (rows < FEWEST_ROWS))


def without_small_levels(fit: Fit, design: Design) -> tuple[Design, np.ndarray]:
    """With a common Γ for the small absorbed levels, and γ moved so that η stays; and those levels."""
    absorbed = design.absorbed
    if absorbed is None or (within := absorbed.within) is None:
        return design, np.zeros(0, dtype=int)
    small = _small(fit, lambda batch: np.concatenate(batch.effect_codes), len(within.effects))
    projections = {part: np.array(table) for part, table in within.projections.items()}
    for span in absorbed.spans:
        places, filled = span.start + np.flatnonzero(small[span]), within.dummies.totals[span] > 0
        others = filled & ~small[span]
        for table in projections.values():
            table[:, places] = table[:, span][:, others if others.any() else filled].mean(axis=1)[:, None]
    for alias in fit.estimates.basis.aliases:  # new rows are checked against these
        columns = [alias.column, *alias.parents]
        projections[MAIN][columns] = within.projections[MAIN][columns]
    shift = np.nan_to_num(rounded(fit.estimates.centred)) @ (projections[MAIN] - within.projections[MAIN])
    within = replace(within, projections=projections, effects=within.effects + shift)
    return replace(design, absorbed=replace(absorbed, within=within)), np.flatnonzero(small)


def without_small_groups(fit: Fit, predictor: Predictor) -> Predictor:
    """With NaN for the small groups' slopes of the modes, which are multiples of their predictors' means."""
    if not isinstance(predictor, MixedPredictor):
        return predictor
    effects = predictor.effects
    slopes = [
        np.where(_small(fit, factor.groups.numbers, len(factor.groups)), np.nan, own)
        for factor, own in zip(effects.factors, effects.slopes, strict=True)
    ]
    return replace(predictor, effects=replace(effects, slopes=slopes))


def moments_reveal_rows(fit: Fit) -> bool:
    """Whether CR2's moments give away a small cluster.

    They show the span of the clusters' p × p cross-products. If the clusters are too few to fill that space,
    a member of rank one or two can be picked out of it. p² clusters are twice as many as fill it.
    """
    freedom = fit.estimates.freedom
    if freedom is None or not isinstance(fit.covariance, Cluster):
        return False
    if freedom.clusters >= fit.estimates.basis.rank**2:
        return False
    by, sizes = fit.covariance.by, Counter[Any]()
    try:
        used = np.isfinite(fit.sample.per_row(lambda batch: np.zeros(len(batch))))
        if isinstance(by, str):
            for chunk in fit.sample.source.chunks([by]):
                texts = chunk.columns[by].as_labels().texts()
                sizes.update(texts[used[chunk.start : chunk.start + chunk.size]].tolist())
        elif not isinstance(by, tuple):
            sizes.update(by.codes[used].tolist())
    except AblineError:  # the data has changed since the fit
        return True
    return min(sizes.values(), default=0) < FEWEST_ROWS


def require_enough_imputed(pool: PooledFit) -> None:
    """If a column was filled in one row, two fits' cross-products differ by a multiple of that row."""

    def cells(fit: Fit, name: str) -> np.ndarray:
        columns = (chunk.columns[name] for chunk in fit.sample.source.chunks([name]))
        return np.concatenate(
            [np.nan_to_num(own.stored) if isinstance(own, Numbers) else own.texts() for own in columns]
        )

    first, *others = pool.fits
    for name in first.sample.design.columns:
        values = cells(first, name)
        filled = np.zeros(len(values), dtype=bool)
        for other in others:
            if len(own := cells(other, name)) == len(values):
                filled |= own != values
        if 0 < filled.sum() < FEWEST_ROWS:
            raise AblineError(
                f"This pooled fit cannot be saved: its imputations of {name} differ in only "
                f"{count(int(filled.sum()), 'row')}, which could be worked out from the file. Leave out the "
                f"rows that lack {name}, and impute again."
            )


def disclosure(model: Mapping[str, Any]) -> list[str]:
    """What a written model holds that may be private, for whoever opens the file."""
    parts = model.get("equations") or model.get("imputations")
    found = [line for part in parts for line in disclosure(part)] if parts else _disclosed(model)
    if "imputations" in model:
        found = [*found, "A fit for each imputation. Their differences come from the incomplete rows alone."]
    return list(dict.fromkeys(found))


def _disclosed(model: Mapping[str, Any]) -> Iterator[str]:
    design, prediction = model["design"], model["prediction"]
    yield "The names of columns, and the printed summary, whose notes can name a row or cluster."
    for key, kind in design["types"].items():
        if kind["kind"] == "factor":
            yield f"The name of every level of {design['variables'][key]}."
    yield "The least and greatest values of predictors and residuals, and any knots: each can be one row's."
    if prediction["kind"] == "tree":
        yield "The cuts, and the size and mean or shares of each node, which may have few rows."
    else:
        yield (
            "Means and cross-products of the columns. They give away a very small table, and a row that is "
            "alone in a level of a predictor."
        )
    if "absorbed" in design or "random_effects" in prediction:
        yield "Each group's effect and size, and for most groups the means of the predictors."
    if "separation" in prediction:
        yield "The edges of the separation, which can be single rows' predictors."
