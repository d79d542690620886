"""Which rows inform a model with absorbed effects, and how many parameters the effects have."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abline.formula.absorbed import Absorbed, Effect
from abline.formula.design import Batch
from abline.formula.projection import absorbed_of, held_columns
from abline.formula.sample import Sample
from abline.numerics.dummies import Dummies
from abline.numerics.linkage import Structure
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count, listing

# For each row: −1 or 1 if it is fitted ever better as η falls or rises, else 0.
Pulls = Callable[[Batch], np.ndarray]


class Informative(NamedTuple):
    sample: Sample
    remarks: list[Remark]


def informative(
    sample: Sample, pulls: Pulls | None = None, separated: np.ndarray | None = None
) -> Informative:
    """The sample, cached, without the groups that their own effect fits perfectly whatever the coefficients.

    Those are single rows, and groups whose responses are all on one edge. Leaving one out may make another.
    """
    bare = Absorbed(tuple(replace(effect, cells=None) for effect in absorbed_of(sample).effects))
    sample = sample.absorbing(bare).cached()
    absorbed = Absorbed(tuple(_with_cells(sample, effect) for effect in bare.effects))
    sample = sample.absorbing(absorbed)
    size, several = absorbed.spans[-1].stop, len(absorbed.effects) > 1

    def marks(batch: Batch) -> list[np.ndarray]:
        """How often each row occurred and, if it can be on an edge, the same with the edge's sign."""
        times = np.ones(len(batch)) if batch.frequency is None else batch.frequency.astype(float)
        if separated is not None:
            times[np.isin(batch.positions, separated)] = 0.0
        return [times] if pulls is None else [times, times * pulls(batch)]

    if several:
        columns = held_columns(
            sample, lambda batch: [*batch.effect_codes, *marks(batch)], len(absorbed.effects) + 2
        )
        codes, values = columns[: len(absorbed.effects)], columns[len(absorbed.effects) :]
        sums = _level_sums(codes, values, size)
    else:
        codes, values = [], []
        sums = sample.reduce_distinct(lambda b: _level_sums(b.effect_codes, marks(b), size), np.add)
    lone, constant = np.zeros(size, dtype=bool), np.zeros(size, dtype=bool)
    while (found := _is_idle(sums)).any():
        lone |= found & (sums[0] == 1)
        constant |= found & (sums[0] > 1)
        if several:
            going = np.any([found[own] for own in codes], axis=0)
            sums -= _level_sums([own[going] for own in codes], [own[going] for own in values], size)
            codes, values = [own[~going] for own in codes], [own[~going] for own in values]
        else:
            sums[:, found] = 0.0
    causes = _causes(absorbed, lone, constant, sample.design.response)
    if not sums[0].any():
        if separated is not None:
            raise AblineError(
                f"There is complete separation: the predictors and the absorbed effects predict "
                f"{sample.design.response} perfectly in every row, so no coefficient has a finite estimate."
            )
        raise AblineError(
            f"No rows are left once the groups that carry no information are left out: {causes}. Absorb "
            "factors whose levels have several rows each."
        )
    if several and separated is not None:
        codes, values = [own[values[0] > 0] for own in codes], [own[values[0] > 0] for own in values]
    structure = Structure.of(Dummies(absorbed.spans, sums[0], codes, values[0] if several else None))
    absorbed = replace(
        absorbed, idle=lone | constant if causes else None, separated=separated, structure=structure
    )
    remarks = []
    if causes:
        text = f"These groups say nothing of the coefficients, and are left out: {causes}."
        remarks.append(Remark.note("idle_groups", text, single=int(lone.sum()), constant=int(constant.sum())))
    return Informative(sample.absorbing(absorbed).cached(), remarks)


def _with_cells(sample: Sample, effect: Effect) -> Effect:
    if len(effect.factors) == 1:
        return effect
    if math.prod(effect.shape) >= 2**63:
        raise AblineError(f"{effect.label} has too many possible combinations. Make them one column first.")
    cells = sample.reduce_distinct(lambda batch: np.unique(effect.raw_codes(batch.values)), np.union1d)
    return replace(effect, cells=cells)


def _level_sums(codes: Sequence[np.ndarray], values: Sequence[np.ndarray], size: int) -> np.ndarray:
    return np.array([sum(np.bincount(own, column, size) for own in codes) for column in values], dtype=float)


def _is_idle(sums: np.ndarray) -> np.ndarray:
    single = sums[0] == 1
    return single if len(sums) == 1 else single | ((sums[0] > 0) & (np.abs(sums[1]) == sums[0]))


def _causes(absorbed: Absorbed, lone: np.ndarray, constant: np.ndarray, response: str) -> str:
    return listing(
        f"{count(levels, 'level')} of {label} {cause}"
        for label, span in zip(absorbed.labels, absorbed.spans, strict=True)
        for marks, cause in ((lone, "with a single row"), (constant, f"in which {response} never varies"))
        if (levels := int(marks[span].sum()))
    )
