"""The schema of groups and their random effects."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from abline.data.columns import Labels
from abline.formula.design import Batch
from abline.models.correlated.groups import Groups
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.factors import Correlated, RandomFactor
from abline.models.mixed.strata import Strata
from abline.models.mixed.terms import MixedFormula, RandomTerm
from abline.models.nls.random import MOST_RANDOM, GroupEffects, RandomPart
from abline.numerics.covariance.effects import Grouping
from abline.results.errors import warn
from abline.saved.absent import MOST_NUMBERS, SMALL_GROUPS, LeftOut
from abline.saved.codec import (
    ARRAY,
    INTEGERS,
    LONGEST_AXIS,
    NUMBER,
    SPARSE,
    TEXT,
    TEXTS,
    TRUTH,
    converted,
    list_of,
    optional,
    record,
    require,
    whole,
)
from abline.saved.design import EXPRESSION, FORMULA
from abline.saved.estimates import BASIS, SPAN

MOST_JOINT_EFFECTS = 4000  # of several factors, whose joint covariance is found as a dense matrix


def _level_numbers(groups: Groups) -> list[np.ndarray]:
    numbers, found = np.arange(len(groups)), []
    for radix, keys in groups.steps[::-1]:
        numbers, codes = np.divmod(keys[numbers], radix)
        found.append(codes)
    return found[::-1]


def _groups(name: str, roles: Sequence[str], levels: Sequence[np.ndarray]) -> Groups:
    require(all(own.max() < LONGEST_AXIS for own in levels), "a level's number is too high")
    columns: Any = {role: Labels(own, ()) for role, own in zip(roles, levels, strict=True)}
    return Groups.learn(name, roles, columns)[0]


GROUPS = record(_groups, name=TEXT, variables=("roles", TEXTS), levels=(_level_numbers, list_of(INTEGERS)))
TERM = record(RandomTerm, effects=EXPRESSION, factors=list_of(EXPRESSION), correlated=TRUTH)
MIXED_FORMULA = record(
    MixedFormula, whole=("written", FORMULA), fixed=FORMULA, random=("terms", list_of(TERM))
)
FACTOR = record(
    RandomFactor,
    groups=GROUPS,
    terms=list_of(TERM),
    bases=list_of(BASIS),
    blocks=list_of(record(Correlated, term=TERM, names=TEXTS, columns=SPAN)),
)


def _numbers(modes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each factor, each effect's place among them all: k × levels."""
    starts = np.cumsum([0, *(own.size for own in modes)])
    return [start + np.arange(own.size).reshape(own.shape) for start, own in zip(starts, modes, strict=False)]


def _conditional_covariance(effects: RandomEffects) -> Any:
    """Of the effects given the data. No row has two levels of one factor, so those entries are left out."""
    numbers = _numbers(effects.modes)
    size = sum(own.size for own in numbers)
    if len(numbers) == 1:
        blocks, places = effects.posterior.blocks(0), numbers[0].T
        rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
        return sparse.triu(sparse.coo_array((blocks.ravel(), (rows.ravel(), columns.ravel())), (size, size)))
    if size > MOST_JOINT_EFFECTS:
        return None
    root = np.empty((size, size))
    for place in range(size):
        drawn = effects.posterior.coloured([1.0 * (own == place) for own in numbers])
        root[place] = np.concatenate([own.ravel() for own in drawn])
    covariance = root.T @ root
    for own in numbers:
        span, levels = slice(own.min(), own.max() + 1), np.tile(np.arange(own.shape[1]), len(own))
        covariance[span, span] *= np.equal.outer(levels, levels)
    upper = np.triu(covariance)
    return sparse.coo_array(upper) if np.count_nonzero(upper) <= MOST_NUMBERS // 3 else None


class _Conditional:
    """The part of a Posterior that intervals use, from the upper triangle of its matrix."""

    def __init__(self, upper: Any, numbers: Sequence[np.ndarray]) -> None:
        self.upper, self.numbers = upper, numbers

    def variances(self, groupings: Sequence[Grouping]) -> np.ndarray:
        places = np.vstack([own[:, z.codes] for own, z in zip(self.numbers, groupings, strict=True)])
        columns, total = np.vstack([z.columns for z in groupings]), np.zeros(places.shape[1])
        for a, b in combinations_with_replacement(range(len(places)), 2):
            total += (1 if a == b else 2) * columns[a] * columns[b] * self.upper[places[a], places[b]]
        return total


class _KeptEffects(RandomEffects):
    """Its slopes are NaN in the groups for which they were withheld."""

    def uncertainty(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        known = self.known(batch)
        pairs = list(zip(known, self.slopes, strict=True))
        slopes = np.sum([z.times(np.nan_to_num(own)) for z, own in pairs], axis=0)
        variances = np.maximum(self.posterior.variances(known), 0.0)
        for z, own in pairs:
            if (unknown := np.isnan(own).any(axis=(0, 1))[z.codes] & z.columns.any(axis=0)).any():
                warn(SMALL_GROUPS)
                variances[unknown] = np.nan
        return variances, slopes.T


def _random_effects(conditional_covariance: Any, **given: Any) -> RandomEffects:
    posterior: Any = LeftOut(
        "intervals within so many crossed or nested groups (but not with population=True)"
    )
    if conditional_covariance is not None:
        posterior = _Conditional(conditional_covariance, _numbers(given["modes"]))
    return _KeptEffects(posterior=posterior, **given)


RANDOM_EFFECTS = record(
    _random_effects,
    factors=list_of(FACTOR),
    sigma=NUMBER,
    residual_df=NUMBER,
    covariance_roots=("roots", list_of(ARRAY)),
    modes=list_of(ARRAY),
    mode_slopes=("slopes", list_of(ARRAY)),
    strata=optional(record(Strata, groups=GROUPS, levels=TEXTS, ratios=ARRAY)),
    conditional_covariance=(_conditional_covariance, optional(SPARSE)),
)
CURVE_EFFECTS = record(
    GroupEffects,
    random=("part", converted(TEXT, str, RandomPart.parse)),
    groups=GROUPS,
    parameters=("places", converted(list_of(whole()), list, list)),
    sigma=NUMBER,
    residual_df=NUMBER,
    covariance_root=("root", ARRAY),
    rank=whole(0, MOST_RANDOM),
    modes=ARRAY,
    mode_slopes=("slopes", ARRAY),
    conditional_covariances=("covariances", ARRAY),
)
