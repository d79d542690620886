"""Fitting a linear model with correlated errors or unequal variances."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.covariance import Vcov
from abline.models.correlated.coordinates import Coordinates
from abline.models.correlated.model import CorrelatedModel, correlated_estimation
from abline.models.estimation import Likelihood
from abline.models.gls.fit import GlsFit, GlsPredictor
from abline.models.gls.rows import RowResults
from abline.models.gls.structure import GROUP, STRATUM, TIME, Arrangement, Structure, name_of
from abline.models.gls.variances import Power, Strata, learn_strata, ratio_columns
from abline.models.mixed.satterthwaite import SatterthwaiteEstimates
from abline.models.model import Functions, Member, Model
from abline.models.remarks import basis_warnings
from abline.numerics.covariance.correlations import Exchangeable, Serial
from abline.numerics.covariance.errors import ErrorModel, Errors
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import listing, number

MOST_REWEIGHTINGS = 200
SETTLED = 1e-8  # standard errors
AT_BOUND = 1e-6
SINGULAR = 24.0  # an exchangeable correlation's parameter, at which only rounding bounds the likelihood
NO_INFORMATION = 1e-5  # curvature of the deviance
NO_VARIANCE = 1e-3  # residual degrees of freedom


def gls(
    formula: str,
    data: Any,
    *,
    correlation: Literal["ar1", "exchangeable", "random_walk"] | None = None,
    group: Any = None,
    time: Any = None,
    variance: Any = None,
    reml: bool = True,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> GlsFit:
    """Fit a linear model with correlated errors or unequal variances, by generalised least squares.

    Args:
        formula: An R formula, such as `distance ~ age * Sex`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        correlation: `ar1` fades with the distance in time; `exchangeable` is alike for all rows of a group.
            `random_walk` fits the changes from row to row; give time a term, for any drift.
        group: A column, or an array, of groups. Rows of different groups are independent.
        time: A column, or an array, of times. The default is the order of the rows in each group.
        variance: `power` for a standard deviation that is a power of the mean, or a column with a level for
            each variance.
        reml: Estimate the covariance by restricted maximum likelihood, rather than by maximum likelihood.
        weights: A column, or an array, of known weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients. With a correlation, only `cluster` can change it.
        cluster: A column, or an array, of clusters of whole groups, for robust standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return GlsModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class GlsModel(CorrelatedModel[GlsFit]):
    verb = "gls"
    kind = "Generalised least squares"
    roles: ClassVar[Mapping[str, str]] = {**Model.roles, "group": GROUP, "time": TIME, "variance": STRATUM}

    correlation: str | None = None
    group: object = None
    time: object = None
    variance: object = None

    @cached_property
    def structure(self) -> Structure:
        return Structure.of(self.correlation, self.group, self.time, self.variance)

    @property
    def lacks(self) -> Mapping[Member, str]:
        if self.correlation != "random_walk":
            return {}
        return {Member.INTERVALS: "a random walk has no mean to return to, so only its changes are estimated"}

    def specification(self, source: Source) -> Specification:
        factors = {GROUP: self.group, STRATUM: None if self.structure.power else self.variance}
        return Specification(
            self.parsed,
            extras={} if self.time is None else {TIME: self.time},
            groups={role: given for role, given in factors.items() if given is not None},
        )

    def fit(self, sample: Sample, start: GlsFit | None = None) -> GlsFit:
        structure, reml = self.structure, bool(self.reml)
        if structure.correlation == "random_walk" and not sample.design.layout.intercept:
            raise AblineError("A random walk needs an intercept, for the level at which it starts.")
        batch = sample.collect("Generalised least squares", copies=8)
        ordinary, arrangement = Coordinates.of(sample, batch), Arrangement.of(structure, sample, batch)
        search = _Search(sample, ordinary, arrangement, reml)
        if structure.power:
            outcome = search.with_power()
        else:
            outcome = search.with_strata() if STRATUM in batch.values else search.with_one_variance()
        coordinates, errors, family = outcome.coordinates, outcome.errors, arrangement.family
        sigma, rank = coordinates.sigma(errors.profile), ordinary.ordinary.basis.rank
        rows = RowResults.of(coordinates, errors, arrangement.order, sigma)
        _require_sound(sample, outcome, family, rows)
        # As in nlme, the standard errors divide by n − p whichever likelihood is used.
        estimates = coordinates.estimates(
            errors.profile, sigma * (errors.profile.df / (len(batch) - rank)) ** 0.5
        )
        remarks = [
            *_gap_notes(sample, family),
            *basis_warnings(estimates.names, estimates.basis),
            *_boundary_warnings(family, errors),
            *outcome.warnings,
        ]
        df, parameters = len(batch) - rank, 1 + len(errors.point)
        if len(errors.point):
            derivatives = search.error_model(coordinates, outcome.log_scales).derivatives(errors, df)
            estimates = SatterthwaiteEstimates.of(estimates, derivatives)
        likelihood = Likelihood(
            coordinates.loglik(errors.profile, reml), rank + parameters, df if reml else len(batch)
        )
        sample = sample.precisely() if estimates.basis.precise else sample
        return GlsFit(
            model=self,
            sample=sample,
            estimation=correlated_estimation(estimates, df, remarks, sigma, likelihood),
            predictor=GlsPredictor(sample.design, estimates, sigma**2, variances=outcome.variances),
            reml=reml,
            sigma=sigma,
            covariance_parameters=parameters,
            structure=structure,
            arrangement=arrangement,
            variances=outcome.variances,
            point=errors.point,
            hessian=errors.hessian,
            rows=rows,
        )


@dataclass(frozen=True)
class _Outcome:
    coordinates: Coordinates
    errors: Errors
    log_scales: Matrix
    variances: Strata | Power | None = None
    warnings: Sequence[Remark] = ()


@dataclass(frozen=True)
class _Search:
    sample: Sample
    start: Coordinates
    arrangement: Arrangement
    reml: bool

    def with_one_variance(self) -> _Outcome:
        return self._given(self.start, Matrix(len(self.start.batch), [], [], []), np.zeros(0))

    def with_strata(self) -> _Outcome:
        groups, numbers = learn_strata(name_of(self.sample, STRATUM), self.start.batch)
        log_scales, columns = ratio_columns(numbers[self.arrangement.order], len(groups))
        squares = np.bincount(numbers, self.start.columns[-1] ** 2) / np.bincount(numbers)
        logs = np.log(squares + 1e-8 * squares.mean())[np.argsort(columns)] / 2
        outcome = self._given(self.start, log_scales, logs[:-1] - logs[-1])
        ratios = np.exp(np.append(outcome.errors.point[-log_scales.width :], 0.0))[columns]
        return replace(outcome, variances=Strata(groups, ratios, int(np.argmax(columns))))

    def with_power(self) -> _Outcome:
        """Estimate the power given the means, and the means given the power, until they agree."""
        outcome = self.with_one_variance()
        point, means = np.append(outcome.errors.point, 0.0), self._means(outcome)
        share, distance = 1.0, np.inf
        for _ in range(MOST_REWEIGHTINGS):
            logs = self._log_sizes(means)
            centred = Matrix.of((logs - logs.mean())[self.arrangement.order, None] / logs.std())
            outcome = self._given(outcome.coordinates, centred, point)
            point, change = outcome.errors.point, self._means(outcome) - means
            scales = outcome.coordinates.sigma(outcome.errors.profile) * outcome.errors.scales
            before, distance = distance, float(np.abs(change[self.arrangement.order] / scales).max())
            if (
                not outcome.errors.converged
                or distance < SETTLED + 1e-14 * np.abs(means).max() / scales.min()
            ):
                power = Power(float(point[-1] / logs.std()), np.exp(logs.mean()), logs.std())
                return replace(outcome, variances=power, warnings=_sign_warnings(means))
            share = share / 2 if distance > 0.9 * before else min(1.2 * share, 1.0)  # damp an oscillation
            means = means + max(share, 0.05) * change
        raise AblineError(
            "The variance as a power of the mean did not converge: the means and the weights keep changing "
            "each other, as when some fitted value is near zero. Transform the response, or use glm with "
            "family='gamma'."
        )

    def error_model(self, coordinates: Coordinates, log_scales: Matrix) -> ErrorModel:
        columns = coordinates.columns.take(self.arrangement.order, axis=1)
        return ErrorModel(columns, self.arrangement.family, log_scales, self.reml, self.arrangement.known)

    def _given(self, coordinates: Coordinates, log_scales: Matrix, point: np.ndarray) -> _Outcome:
        found = coordinates.searched(lambda within: self.error_model(within, log_scales).estimate(point))
        return _Outcome(*found, log_scales)

    def _means(self, outcome: _Outcome) -> np.ndarray:
        batch = self.start.batch
        return outcome.coordinates.estimates(outcome.errors.profile, 1.0).times(batch.x) + batch.offset

    def _log_sizes(self, means: np.ndarray) -> np.ndarray:
        sizes = np.abs(means)
        if not (sizes > 1e-13 * sizes.max()).all():
            row = self.sample.source.row_names([int(self.start.batch.positions[np.argmin(sizes)])])[0]
            raise AblineError(
                f"The fitted value of row {row} is zero, so no power of it can be a standard deviation. Add "
                "an intercept, or give variance= a factor."
            )
        if np.ptp(sizes) < 1e-10 * sizes.max():
            raise AblineError(
                "The fitted values are all alike, so the variance cannot depend on them. Use variance=None."
            )
        return np.log(sizes)


def _require_sound(
    sample: Sample, outcome: _Outcome, family: Serial | Exchangeable | None, rows: RowResults
) -> None:
    errors, strata = outcome.errors, outcome.variances
    if isinstance(strata, Strata):
        left = np.bincount(strata.groups.numbers(outcome.coordinates.batch), rows.room)
        if (lost := (left < NO_VARIANCE) | (strata.ratios < 1e-9 * strata.ratios.max())).any():
            levels = listing(np.array(strata.groups.levels(sample.design), dtype=object)[lost])
            raise AblineError(
                f"The variance in level {levels} of {strata.groups.name} tends to zero, as the model can fit "
                "those rows exactly. Merge it with another level."
            )
    if not errors.converged or (isinstance(family, Exchangeable) and abs(errors.point[0]) > SINGULAR):
        rho = f" The correlation was heading for {number(family.rho(errors.point[0]), 3)}." if family else ""
        raise AblineError(
            f"The search for the covariance of the errors did not converge.{rho} Check for repeated rows or "
            "a response that is constant within groups, or use a simpler structure."
        )
    if (
        isinstance(family, Exchangeable)
        and errors.hessian[0, 0] < NO_INFORMATION
        and abs(errors.point[0]) < 3
    ):
        raise AblineError(
            f"The fixed effects already fit each level of {name_of(sample, GROUP)}, so the data say nothing "
            "of the correlation within it. Remove that term, or the correlation."
        )


def _boundary_warnings(family: Serial | Exchangeable | None, errors: Errors) -> list[Remark]:
    if family is None:
        return []
    rho = family.rho(errors.point[0])
    if isinstance(family, Serial) and 1 - abs(rho) < AT_BOUND:
        return [
            Remark.warning(
                "at_bound",
                f"The correlation is at its limit of {rho:.0f}: the errors wander like a random walk, so σ "
                "and "
                "the intercept's standard error mean nothing. Use correlation='random_walk', which "
                "fits the changes from row to row.",
                rho=rho,
            )
        ]
    if isinstance(family, Exchangeable) and 1 + (family.sizes.max() - 1) * rho < AT_BOUND:
        return [
            Remark.warning(
                "at_bound",
                f"The correlation is at {number(rho, 3)}, the least that the largest group allows, so that "
                "group's mean is taken to have no error and the standard errors may be far too small.",
                rho=rho,
            )
        ]
    return []


def _sign_warnings(means: np.ndarray) -> list[Remark]:
    text = (
        "The fitted values have both signs, so the rows whose fitted value is nearest zero may get far too "
        "much or too little weight. A power of the mean suits a response that keeps one sign."
    )
    return [Remark.warning("both_signs", text)] if means.min() < 0 < means.max() else []


def _gap_notes(sample: Sample, family: Serial | Exchangeable | None) -> list[Remark]:
    if not isinstance(family, Serial) or TIME in sample.design.variables or not sample.census.left_out:
        return []
    text = "Without time=, the rows on either side of one that is left out count as neighbours, as in nlme."
    return [Remark.note("gaps_closed", text)]
