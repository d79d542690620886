"""RandomEffects: the estimated variance components, and the effects of the groups given the data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.models.mixed.factors import Correlated, RandomFactor
from abline.models.mixed.strata import Strata
from abline.numerics.covariance.components import Components
from abline.numerics.covariance.effects import Grouping, Posterior
from abline.results.errors import AblineError, suggestion
from abline.results.table import Table
from abline.results.wording import count, listing


class Component(NamedTuple):
    """One covariance matrix: `root @ root.T`, in the units of the data."""

    factor: RandomFactor
    block: Correlated
    root: np.ndarray

    @property
    def rank(self) -> int:
        return int(self.root.any(axis=0).sum())

    @property
    def singular(self) -> bool:
        return self.rank < len(self.root)

    @property
    def boundary(self) -> str:
        """In what way it is singular."""
        names, group = self.block.names, self.factor.groups.name
        if not self.rank:
            return f"the variance of {listing(names)} between levels of {group} is zero"
        if len(names) == 2 and self.sd.all():
            return f"the correlation of {listing(names)} in {group} is {self.correlations[0, 1]:+.0f}"
        return f"the {len(names)} effects of {self.block.term.text} span only {count(self.rank, 'dimension')}"

    @property
    def sd(self) -> np.ndarray:
        return np.hypot.reduce(self.root, axis=1, initial=0.0)

    @property
    def correlations(self) -> np.ndarray:
        """NaN beside a variance of zero."""
        units = self.root / np.where(self.sd > 0, self.sd, np.nan)[:, None]
        return np.clip(units @ units.T, -1, 1)


@dataclass(frozen=True)
class RandomEffects:
    """The effects of a factor's whitened columns are `root @ u`, and u has variance σ² before the data.

    Attributes:
        modes: u given the data, for each factor: k × levels.
        slopes: How u falls as the fixed effects rise, in the basis's coordinates: k × p × levels.
        residual_df: The residual sum of squares over σ², which estimates what the effects leave of the rows.
            It is infinite in a generalised model, where σ is 1.
    """

    factors: Sequence[RandomFactor]
    roots: Sequence[np.ndarray]
    modes: Sequence[np.ndarray]
    slopes: Sequence[np.ndarray]
    posterior: Posterior
    sigma: float
    residual_df: float
    strata: Strata | None = None

    @classmethod
    def of(cls, factors: Sequence[RandomFactor], found: Components, sigma: float) -> RandomEffects:
        profile, pairs = found.profile, zip(found.roots, found.solved.scores, strict=True)
        whitened = [np.tensordot(root.T, profile.whitener.T @ scores, 1) for root, scores in pairs]
        modes = [part[:, -1] * (sigma * profile.df**0.5) for part in whitened]
        left = profile.df * (1 - sum(np.square(part[:, -1]).sum() for part in whitened))
        slopes = [np.ascontiguousarray(part[:, :-1]) for part in whitened]
        return cls(factors, found.roots, modes, slopes, found.solved.posterior, sigma, left)

    def components(self) -> Iterator[Component]:
        for factor, root in zip(self.factors, self.roots, strict=True):
            written = self.sigma * factor.unwhitener @ root
            yield from (Component(factor, own, written[own.columns, own.columns]) for own in factor.blocks)

    def place_of(self, group: str | None) -> int:
        names = [factor.groups.name for factor in self.factors]
        if group is None:
            if len(names) > 1:
                raise AblineError(f"Name a grouping factor: {listing(map(repr, names), last='or')}.")
            return 0
        for place, name in enumerate(names):
            if sorted(name.split(":")) == sorted(str(group).split(":")):
                return place
        raise AblineError(f"The fit has no grouping factor {group!r}. {suggestion(group, names, 'factors')}")

    def of_levels(self, place: int) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The names of a factor's effects, and their modes and standard deviations: effects × levels."""
        names, written = self._written(place)
        variances = np.einsum("lib,ib->il", written @ self.posterior.blocks(place), written)
        return names, written @ self.modes[place], self.sigma * np.sqrt(np.maximum(variances, 0.0))

    def standardised(self, place: int) -> dict[str, np.ndarray]:
        """Each mode over its own standard deviation under the model; NaN if the data say nothing of it."""
        (names, written), (_, modes, sds) = self._written(place), self.of_levels(place)
        before = np.square(self.sigma * written).sum(axis=1, keepdims=True)
        through_fixed = np.square(self.sigma * np.tensordot(written, self.slopes[place], 1)).sum(axis=1)
        variances = before - sds**2 - through_fixed
        scores = modes / np.sqrt(np.where(variances > 1e-9 * before, variances, np.nan))
        return dict(zip(names, scores, strict=True))

    def _written(self, place: int) -> tuple[list[str], np.ndarray]:
        """The effects' names, and the matrix that gives them from u. Two terms with one column add up."""
        factor = self.factors[place]
        names = list(dict.fromkeys(factor.names))
        return names, np.equal.outer(names, factor.names) @ factor.unwhitener @ self.roots[place]

    def loadings(self, batch: Batch) -> list[np.ndarray]:
        """Each row's coefficients of its groups' u, for each factor: k × rows."""
        return [root.T @ factor.columns(batch) for factor, root in zip(self.factors, self.roots, strict=True)]

    def known(self, batch: Batch) -> list[Grouping]:
        """ZΛ, with zeros for the groups that the fit has not seen."""
        found = []
        for factor, loadings in zip(self.factors, self.loadings(batch), strict=True):
            numbers = factor.groups.numbers(batch)
            found.append(Grouping(np.maximum(numbers, 0), len(factor.groups), loadings * (numbers >= 0)))
        return found

    def variances(self, batch: Batch) -> list[np.ndarray]:
        """For each factor, the variance over σ² that it gives each row before the data."""
        return [np.square(loadings).sum(axis=0) for loadings in self.loadings(batch)]

    def of_new_groups(self, batch: Batch) -> list[np.ndarray]:
        """The same, in the rows whose level is new; else zero."""
        pairs = zip(self.factors, self.variances(batch), strict=True)
        return [variance * (factor.groups.numbers(batch) < 0) for factor, variance in pairs]

    def predict(self, batch: Batch) -> np.ndarray:
        return np.sum(
            [z.times(modes) for z, modes in zip(self.known(batch), self.modes, strict=True)], axis=0
        )

    def drawn(self, place: int) -> dict[str, np.ndarray]:
        """One fixed draw of a factor's effects given the data, over their standard deviations before it."""
        names, written = self._written(place)
        sds = np.hypot.reduce(written, axis=1, keepdims=True)
        values = (
            written @ (self.modes[place] / self.sigma + self._draw[place]) / np.where(sds > 0, sds, np.nan)
        )
        return dict(zip(names, values, strict=True))

    def drawn_error(self, batch: Batch) -> np.ndarray:
        """The error of `predict`, if the effects are those `drawn`."""
        return self.sigma * np.sum(
            [z.times(own) for z, own in zip(self.known(batch), self._draw, strict=True)], axis=0
        )

    @cached_property
    def _draw(self) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        return self.posterior.coloured([random.normal(size=own.shape) for own in self.modes])

    def uncertainty(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """For `predict`: its variance over σ² given β, and how it falls as β rises (rows × p)."""
        known = self.known(batch)
        slopes = np.sum([z.times(part) for z, part in zip(known, self.slopes, strict=True)], axis=0)
        return np.maximum(self.posterior.variances(known), 0.0), slopes.T

    def table(self) -> Table:
        rows = [
            (component.factor.groups.name, name, component.sd[place], component.correlations[place, :place])
            for component in self.components()
            for place, name in enumerate(component.block.names)
        ]
        if self.strata:
            pairs = zip(self.strata.levels, self.sigma * self.strata.ratios, strict=True)
            rows += [
                ("Residual", f"{self.strata.groups.name} = {level}", sd, np.zeros(0)) for level, sd in pairs
            ]
        elif math.isfinite(self.residual_df):
            rows.append(("Residual", "", self.sigma, np.zeros(0)))
        groups, terms, sds, earlier = zip(*rows, strict=True)
        columns = {"group": groups, "term": terms, "sd": sds}
        for place in range(max(1, *map(len, earlier))):
            values = [own[place] if place < len(own) else np.nan for own in earlier]
            columns[f"corr{place + 1}" if place else "corr"] = tuple(values)
        return Table(columns, blank="")

    def boundary_warnings(self) -> list[str]:
        causes = [own.boundary for own in self.components() if own.singular]
        return (
            [
                f"Singular fit: {'; '.join(causes)}. This is the best estimate, at the boundary of what is "
                "possible, and the fixed effects are those of the model with that restriction. It shows that "
                "the data cannot resolve this variation, not that there is none."
            ]
            if causes
            else []
        )
