"""Surface: a fit's predictions as a function of the columns of the data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.effects.logarithms import is_log_of_product
from abline.effects.quantities import has_errors
from abline.effects.rows import DataRows
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Batch, Design, RowError, UnseenLevel
from abline.incomplete.pool import PooledFit
from abline.inference.retransform import Smearing
from abline.models import prediction
from abline.models.abilities import Equations, Response
from abline.models.absorbed.fit import AbsorbingFit
from abline.models.fit import Fit
from abline.models.gam.fit import GamPredictor
from abline.models.glm.fit import GlmFit
from abline.models.model import Member
from abline.models.predictor import Predictor
from abline.numerics.double_double import rounded
from abline.results.errors import AblineError

BOUNDED = ("logit", "probit", "cloglog", "cauchit")


@dataclass(frozen=True, eq=False)
class Surface:
    """Over all groups, if the model has random effects.

    Attributes:
        on_link: Whether it gives η rather than μ.
        smearing: Takes μ to the original scale of a transformed response.
    """

    fit: Fit
    predictor: Predictor
    on_link: bool = False
    smearing: Smearing | None = None

    @classmethod
    def of(cls, fit: Fit, original_scale: bool = False) -> Surface:
        predictor = prediction.predictor_of(fit).targeting(population=True, new_row=False)
        if not (original_scale and prediction.is_transformed(fit.sample.design)):
            return cls(fit, predictor)
        if inverse := prediction.change_of_unit(fit):
            return cls(fit, predictor, smearing=Smearing(inverse))
        fit.require(Member.ORIGINAL_SCALE)
        return cls(fit, predictor, smearing=replace(fit, predictor=predictor).able(Response).smearing())

    @property
    def needs(self) -> Design:
        return self.predictor.needs

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.predictor.outcomes

    @property
    def has_link(self) -> bool:
        """Whether a prediction is link⁻¹(η) for one η, as it is unless a family predicts in its own way."""
        own = type(self.predictor)
        return own.predict is Predictor.predict and own.pullback is Predictor.pullback

    @property
    def has_terms(self) -> bool:
        """Whether the formula's terms say how the columns act."""
        return not {Member.TERMS, Member.COEFFICIENTS} & self.fit.model.lacks.keys()

    @cached_property
    def predictors(self) -> list[str]:
        """The columns whose effects are of interest: not those that are only offsets or groups."""
        others = {*self.needs.offsets, *self.fit.sample.specification.groups}
        return self.needs.columns_of(*(key for key in self.needs.variables if key not in others))

    @cached_property
    def together(self) -> list[set[str]]:
        """The columns that act together: those of each term, but that log(a / b) is log(a) − log(b)."""
        design = self.needs

        def summands(key: str) -> list[list[str]]:
            names = design.columns_of(key)
            return [[name] for name in names] if is_log_of_product(design.variables[key]) else [names]

        terms = [term.variables for layout in design.layouts.values() for term in layout.terms]
        terms += [(key,) for key in design.variables]
        if isinstance(self.predictor, GamPredictor):
            smooths = [smooth.term for smooth in self.predictor.splines.smooths]
            terms += [(term.role, term.by.text) for term in smooths if term.by]
        return [
            {name for names in parts for name in names}
            for keys in terms
            if set(keys) <= set(design.variables)
            for parts in itertools.product(*map(summands, keys))
        ]

    @cached_property
    def separated(self) -> set[str]:
        """The columns in terms that have an infinite coefficient."""
        estimates, design = self.fit.estimates, self.needs
        if not self.has_terms or not (infinite := estimates.separated).any():
            return set()
        terms = [term for term in design.layout.terms if infinite[estimates.of_columns(term.columns)].any()]
        return {name for term in terms for name in design.columns_of(*term.variables)}

    def partners(self, name: str) -> list[str]:
        """The columns that share a term with this one."""
        shared = {other for own in self.together if name in own for other in own}
        return [other for other in self.needs.columns if other in shared and other != name]

    @cached_property
    def is_probability(self) -> bool:
        """Whether a prediction is the chance of an outcome, or a share that the link keeps below 1."""
        response = self.fit.sample.design.kinds.get(RESPONSE)
        if self.predictor.estimand == "probability" or isinstance(response, Factor):
            return True
        return self.predictor.link.name in BOUNDED or (response is not None and len(response.suffixes) == 2)

    def subject(self, response: str, outcome: str | None = None, chance: str = "probability") -> str:
        """What is predicted, such as `the mean of log(y)`. With `chance="odds"`, the odds of it."""
        kind = self.fit.sample.design.kinds.get(RESPONSE)
        if outcome is None and self.outcomes:
            return f"the probability of each outcome of {response}"
        if outcome is not None or isinstance(kind, Factor):
            return f"the {chance} that {response} is {outcome or kind.levels[-1]}"  # type: ignore[union-attr]
        if kind is not None and len(kind.suffixes) == 2:
            return f"the {chance} of a success in {response}"
        if isinstance(self.fit, GlmFit) and self.fit.goodness.binary:
            return f"the {chance} that {response} is 1"
        return f"the {'odds' if chance == 'odds' else self.predictor.estimand} of {response}"

    @property
    def notes(self) -> list[str]:
        """Where the mean over the groups is not the prediction for a typical group."""
        if self.has_link or type(self.predictor).targeting is Predictor.targeting:
            return []
        return ["Averaged over the random effects: this is for the population, and not for one group."]

    @cached_property
    def shape(self) -> tuple[int, int]:
        """That of a `total`."""
        further = 0 if self.on_link else self.predictor.further_errors
        if self._absorbing:
            further = self._absorbing.effects_error.width
        return len(self.outcomes) or 1, 1 + self.fit.estimates.basis.rank + further

    @cached_property
    def _absorbing(self) -> AbsorbingFit | None:
        """The fit, if it has absorbed effects whose errors count: in an adjusted mean, or under a curve."""
        curved = self.smearing is not None or self.on_link or self.predictor.link.name != "identity"
        return self.fit if curved and isinstance(self.fit, AbsorbingFit) and self.needs.absorbed else None

    @cached_property
    def has_errors(self) -> bool:
        return has_errors(self.fit)

    def batch(self, rows: DataRows, base: Batch | None = None, keys: Sequence[str] = ()) -> Batch | None:
        """The rows as the model sees them, or None if it cannot. Given `base`, only `keys` are evaluated."""
        design = self.needs
        if base is not None:
            design = replace(design, variables={key: design.variables[key] for key in keys}, absorbed=None)
        try:
            batch = design.apply(rows.chunk)[0]
        except UnseenLevel:
            return None
        except RowError as error:
            raise AblineError(error.before + error.after) from None
        if len(batch) < len(rows):
            return None
        return batch if base is None else Batch(self.needs, {**base.values, **batch.values}, base.places)

    def determines(self, batch: Batch | None) -> bool:
        """Whether the data determine the prediction for every one of these rows."""
        if batch is None:
            return False
        return not self.fit.estimates.basis.aliases or bool(self.predictor.estimable(batch).all())

    def total_at(self, rows: DataRows, base: Batch | None = None, keys: Sequence[str] = ()) -> np.ndarray:
        """The `total` of some rows; NaN unless the data determine them all."""
        batch = self.batch(rows, base, keys)
        if batch is None or not self.determines(batch):
            return np.full(self.shape, np.nan)
        return self.total(batch, rows.weights)

    def total_and_gaps(self, rows: DataRows) -> np.ndarray:
        """The `total` of η, and then how far the rows' sum is from obeying each alias, in its slack."""
        basis = self.fit.estimates.basis
        if (batch := self.batch(rows)) is None:
            return np.full((1, self.shape[1] + len(basis.aliases)), np.nan)
        matrix, gaps = self.predictor.matrix(batch), []
        for alias in basis.aliases:
            each = matrix.times(alias.direction, basis.origin)
            gaps.append(rows.weights @ each / max(alias.slack, np.finfo(float).eps))
        found, absorbed = np.hstack([self.total(batch, rows.weights), [gaps]]), batch.design.absorbed
        if absorbed and not absorbed.estimable(batch.effect_codes).all():
            return np.full_like(found, np.nan)
        return found

    def total(self, batch: Batch, weights: np.ndarray) -> np.ndarray:
        """For each outcome, Σ weights × prediction, and then its gradient in the basis's coordinates."""
        out = np.zeros(self.shape)
        with np.errstate(all="ignore"):
            values, slopes = self._predicted(batch)
            out[:, 0] = weights @ values
            if self.has_errors:
                for k, gradient in enumerate(out[:, 1:]):
                    gradient[:] = self._gradient(batch, weights * slopes, k)
        return out

    def _predicted(self, batch: Batch) -> tuple[np.ndarray, Any]:
        """The values, and their derivative in what `_gradient` differentiates."""
        slopes: Any = 1.0
        if self.has_link or self.on_link:
            values = eta = self.predictor.linear(batch)[:, None]
            if not self.on_link:
                link = self.predictor.link
                values, slopes = link.inverse(eta), np.where(np.isfinite(eta), link.slope(eta), 0.0)[:, 0]
        else:
            values = self.predictor.predict(batch)
        if self.smearing:
            means, rates = self.smearing.means_and_slopes(values[:, 0])
            return means[:, None], slopes * rates
        return values, slopes

    def _gradient(self, batch: Batch, weights: np.ndarray, outcome: int) -> np.ndarray:
        basis = self.fit.estimates.basis
        if self.has_link or self.on_link:  # about the origin, a large offset costs no digits
            centred = self.predictor.matrix(batch).transpose_times(weights, basis.origin)
            gradient = centred @ rounded(basis.whitener)
            return (
                self._absorbing.effects_error.beside(gradient, batch, weights)
                if self._absorbing
                else gradient
            )
        each = np.zeros((len(batch), self.shape[0]))
        each[:, outcome] = weights
        return self.predictor.coordinates(batch, each, basis)


def parts_of(fit: Fit) -> dict[str, list[Fit]]:
    """For each equation (a lone one has no name), the fit itself or those to each imputation."""
    fits = list(fit.fits) if isinstance(fit, PooledFit) else [fit]
    systems = [own for own in fits if isinstance(own, Equations)]
    if not systems:
        return {"": fits}
    return {name: [own.equations[name] for own in systems] for name in systems[0].equations}
