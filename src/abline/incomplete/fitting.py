"""Fitting a model to imputed tables, which are drawn again if they lack its curves or interactions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.convert import to_floats
from abline.formula.design import FREQUENCY, WEIGHTS
from abline.formula.sample import Sample
from abline.incomplete.bent import bent_terms
from abline.incomplete.compatible import refilled
from abline.incomplete.filling import MULTIPLE
from abline.incomplete.pool import PooledFit, pooled
from abline.incomplete.single import caution
from abline.incomplete.tables import Fill
from abline.incomplete.variables import Variable
from abline.models.fit import Fit
from abline.numerics.cores import sparing_cores
from abline.results.errors import AblineError, gathered_warnings
from abline.results.remark import Remark
from abline.results.wording import listing

if TYPE_CHECKING:
    from abline.incomplete.impute import Imputation

Model = Callable[..., Fit]
ONE_DRAW = "One imputation cannot show its own uncertainty, so standard errors are too small. Use m=20."


def fit_imputed(
    imputation: Imputation, model: Model, formula: Any, options: Mapping[str, Any]
) -> tuple[Fit, Imputation]:
    """The pooled fit, without raising warnings, and the imputation whose tables it is fitted to."""
    first = fit_each([imputation.dataset(0)], model, formula, options)
    suited = _suited(imputation, first, imputation)
    used = suited or imputation
    fit = fit_each(map(used.dataset, range(used.m)), model, formula, options)
    return _described(fit, imputation, used, bent_terms(first) if suited else []), used


def fit_each(data: Iterable[Any], model: Model, formula: Any, options: Mapping[str, Any]) -> Fit:
    if not callable(model):
        raise AblineError("Give the model's function first, as in imputation.fit(ab.lm, 'y ~ x').")
    with gathered_warnings():  # each fit keeps its own, and they are raised once
        fits = [model(formula, table, **options) for table in data]
    if not isinstance(fits[0], Fit):
        raise AblineError(f"The model must return a fit with a covariance, not {type(fits[0]).__name__}.")
    return pooled(fits) if len(fits) > 1 else fits[0]


def filled_in(imputation: Imputation, fit: Fit) -> list[Variable]:
    return [variable for variable in imputation.filling.fills if variable.name in fit.sample.design.columns]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImputedFit(PooledFit):
    """A pooled fit that knows where its tables came from, so that a new formula can have new ones.

    Attributes:
        imputation, used: The user's, and the one that the fits are to.
        agreed: The curves and interactions that the latter was drawn to agree with.
    """

    imputation: Imputation
    used: Imputation
    agreed: Sequence[str]

    def rebuilt(self, change: Callable[[Fit], Fit]) -> Self:
        fits, used, agreed = [change(fit) for fit in self.fits], self.used, self.agreed
        same = fits[0].sample.design.response == self.sample.design.response
        if not set(bent_terms(fits[0])) <= set(agreed if same else ()):
            suited = _suited(self.imputation, fits[0], used)
            if suited:
                fits, used = list(_moved(fits, suited)), suited
            agreed = bent_terms(fits[0]) if suited else []
        return _described(pooled(fits), self.imputation, used, agreed)  # type: ignore[return-value]

    def require_within(self, larger: Self) -> None:
        """The test uses the larger fit alone, so it is on its tables that the smaller must be within it."""
        if (
            isinstance(larger, ImputedFit)
            and larger.imputation is self.imputation
            and larger.used is not self.used
        ):
            pooled(_moved(self.fits, larger.used)).require_within(larger)
        else:
            super().require_within(larger)


def _suited(imputation: Imputation, fit: Fit, fitted_to: Imputation) -> Imputation | None:
    """An imputation that agrees with a fit to the first table of `fitted_to`, if one is needed and can be."""
    if imputation.method not in MULTIPLE or not bent_terms(fit) or not filled_in(imputation, fit):
        return None
    if not _is_fitted_to(fit, fitted_to):
        return None
    with sparing_cores(len(imputation.variables.all)):
        filling = refilled(imputation.variables, imputation.settings, imputation.filling, fit)
    return None if filling is None else replace(imputation, filling=filling)


def _is_fitted_to(fit: Fit, imputation: Imputation) -> bool:
    """A function of the user's own may have changed the table before fitting it."""
    if fit.sample.census.total != imputation.variables.size:
        return False
    for variable in filled_in(imputation, fit):
        own, filled = fit.sample.source.collect([variable.name])[variable.name], variable.values.copy()
        filled[variable.absent] = imputation.filling.values(variable)[0]
        values = own.tidied().codes if isinstance(own, Labels) else to_floats(own, variable.name)
        if not np.array_equal(values, filled):
            return False
    return True


def _moved(fits: Sequence[Fit], imputation: Imputation) -> Iterator[Fit]:
    """The same fits, each to its own table of another imputation."""
    for k, fit in enumerate(fits):
        columns = {v.name: _column(v, fills[k]) for v, fills in imputation.filling.fills.items()}
        source = fit.sample.source.with_columns(columns)
        yield fit.refit(lambda sample, source=source: Sample.learn(sample.specification, source))  # type: ignore[misc]


def _column(variable: Variable, fill: Fill) -> Column:
    if fill.donors is None:
        values = variable.values.copy()
        values[fill.rows] = fill.numbers
        return Numbers(values)
    rows = np.arange(len(variable.gaps))
    rows[fill.rows] = fill.donors
    return variable.column[rows]


def _described(fit: Fit, imputation: Imputation, used: Imputation, agreed: Sequence[str]) -> Fit:
    """With what the imputation has to say of it."""
    fit = replace(fit, context=tuple(_remarks(used, fit, agreed)))
    if not isinstance(fit, PooledFit):
        return fit
    given: dict[str, Any] = {field.name: getattr(fit, field.name) for field in fields(PooledFit)}
    return ImputedFit(**given, imputation=imputation, used=used, agreed=agreed)


def _remarks(imputation: Imputation, fit: Fit, agreed: Sequence[str]) -> list[Remark]:
    if not (filled := filled_in(imputation, fit)):
        return []
    cells = listing(f"{variable.name} in {len(variable.absent):,}" for variable in filled)
    notes, warnings = (
        [f"Missing values were imputed ({cells}), as if missing at random."],
        imputation.warnings,
    )
    if agreed:
        notes.append(f"They were drawn again to agree with {listing(agreed)}.")
    if imputation.method in MULTIPLE:
        design = fit.sample.design
        known = {variable.name for variable in imputation.variables.all if not variable.identifier}
        modelled = design.columns_of(*(key for key in design.variables if key not in (WEIGHTS, FREQUENCY)))
        if unseen := [name for name in modelled if name not in known]:
            warnings.append(
                f"The imputation did not use {listing(unseen)}, so the filled values may be unrelated to "
                "that, and its effects biased towards zero."
            )
        if not agreed and (bent := bent_terms(fit.fits[0] if isinstance(fit, PooledFit) else fit)):
            warnings.append(
                f"The imputation could not be made to agree with {listing(bent)}, so estimates may be "
                "biased, and intervals may not cover. That needs a model other than nls, with a response of "
                "one column, fitted to the filled tables as they are. sensitivity() sets the complete cases "
                "beside this fit."
            )
    if imputation.m == 1:
        warnings.append(ONE_DRAW if imputation.method in MULTIPLE else caution(imputation.method))
    return [
        *(Remark.note("imputation", text) for text in notes),
        *(Remark.warning("imputation", text) for text in dict.fromkeys(warnings)),
    ]
