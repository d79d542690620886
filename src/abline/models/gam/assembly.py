"""From the penalised maximum to a fit: degrees of freedom, the dispersion, and each curve's record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abline.formula.design import Design
from abline.formula.sample import Sample
from abline.likelihood.newton import penalty_on
from abline.likelihood.problem import Rows
from abline.likelihood.solve import Maximum
from abline.models.gam.fit import Curve, GamFit, GamPredictor
from abline.models.gam.reml import Choice, corrected_edf
from abline.models.gam.terms import Smooth, Splines
from abline.models.glm.goodness import Smoothing, estimation_of, family_of
from abline.models.glm.model import GlmModel
from abline.numerics.rearrange import chosen
from abline.results.remark import Remark
from abline.results.wording import listing


@dataclass(frozen=True)
class Search:
    """How the search for the smoothness ended. `choice` is None if there was nothing to choose.

    Attributes:
        places: The coefficients of each smooth.
        logs: log λ of each penalised smooth.
        roughness: The diagonal of each penalty, in the solver's coordinates.
    """

    smooths: Sequence[Smooth]
    places: Sequence[range]
    logs: np.ndarray
    roughness: np.ndarray
    choice: Choice | None


class _Totals(NamedTuple):
    """`moments` are Σ e and Σ e² of the weighted residuals about the fit, and then about the mean."""

    grams: list[np.ndarray]
    moments: np.ndarray
    fletcher: float
    misplaced: int


def gam_fit(
    model: GlmModel,
    sample: Sample,
    maximum: Maximum,
    search: Search,
    theta_se: float,
    notes: Sequence[Remark],
) -> GamFit:
    point, family, splines = maximum.point, family_of(maximum), Splines(search.smooths)
    penalty = penalty_on(maximum.problem, point.frame)
    # I − F, where F = (X'WX + S)⁻¹ X'WX shrinks the coefficients. Its columns are zero where S is.
    shrinkage, owner = (
        (point.rotation @ point.rotation.T) * penalty,
        np.square(point.frame.root) * (penalty > 0),
    )
    lost, lost_twice = owner @ shrinkage.diagonal(), owner @ np.einsum("ij,ji->i", shrinkage, shrinkage)
    edf, reference = maximum.frame.kept - lost, maximum.frame.kept - lost_twice
    totals, logs, rows = _totals(maximum, search.places), iter(search.logs.tolist()), sample.census.used
    curves = [
        Curve(
            smooth, own, next(logs) if smooth.bent else -math.inf, edf[own].sum(), reference[own].sum(), gram
        )
        for smooth, own, gram in zip(search.smooths, search.places, totals.grams, strict=True)
    ]
    correction, uncertain = 1 / (1 + max(totals.fletcher / rows, -0.9)) if penalty.any() else 1.0, 0.0
    if search.choice is not None:
        dispersion = (
            correction * point.pearson / max(point.rows - edf.sum(), 1e-9) if family.free_dispersion else 1.0
        )
        uncertain = min(
            corrected_edf(search.choice, search.roughness, dispersion), float((reference - edf).sum())
        )
    names = tuple(f"{smooth.label}.{k + 1}" for smooth in search.smooths for k in range(smooth.width))
    terms = {curve.smooth.label: curve.columns for curve in curves}
    smoothing = Smoothing(names, terms, float(lost.sum()) if penalty.any() else 0, uncertain, correction)
    estimation, goodness = estimation_of(maximum, model.free_theta, theta_se, smoothing)
    estimates, remarks = estimation.estimates, [*notes, *estimation.remarks]
    if penalty.any():
        estimates = replace(estimates, bias=point.rotation.T * np.sqrt(penalty * estimation.dispersion))
    if goodness.binary and not totals.misplaced and not maximum.separation:
        estimates = replace(estimates, unknown=np.ones(len(estimates.names), dtype=bool))
        remarks.append(_separated_by_curves(sample.design, list(terms)))
    left, total = totals.moments[1::2] / rows - np.square(totals.moments[::2] / rows)
    return GamFit(
        model=model,
        sample=sample,
        estimation=replace(estimation, estimates=estimates, remarks=tuple(remarks)),
        predictor=GamPredictor(
            sample.design,
            estimates,
            estimation.dispersion,
            family.link,
            family=family,
            separation=maximum.separation,
            splines=splines,
        ),
        maximum=maximum,
        goodness=goodness,
        curves=tuple(curves),
        reference_df=float(reference.sum()) + uncertain,
        adj_r2=float(1 - left * (rows - 1) / (total * estimation.df_residual))
        if goodness.null_deviance and total > 0 and estimation.df_residual > 0
        else math.nan,
    )


def _totals(maximum: Maximum, places: Sequence[range]) -> _Totals:
    family, centre = family_of(maximum), maximum.survey.mean
    centred, origin = maximum.point.centred, maximum.point.frame.origin

    def sums(rows: Rows) -> tuple[object, ...]:
        eta = rows.x.times(centred, origin) + rows.offset
        weights, mean = family.scoring(rows.y, eta)[1], family.link.inverse(eta)
        grams = [chosen(rows.x, own).cross_products(weights * rows.prior) for own in places]
        errors = np.sqrt(rows.prior) * np.array([rows.y - mean, rows.y - centre])
        moments = np.column_stack([errors.sum(axis=1), np.square(errors).sum(axis=1)]).ravel()
        # Fletcher's (2012) correction of the dispersion, for sparse counts.
        fletcher = np.nansum(family.variance_slope(mean) * (rows.y - mean) / family.variance(mean))
        return moments, float(fletcher), int(((mean > 0.5) != (rows.y > 0.5)).sum()), *grams

    moments, fletcher, misplaced, *grams = maximum.problem.total(sums)
    return _Totals(grams, moments, fletcher, misplaced)


def _separated_by_curves(design: Design, labels: list[str]) -> Remark:
    story = (
        f"There is complete separation: {listing(labels)} can fit {design.response} perfectly in every row, "
        "so "
        "the size of the coefficients and curves is arbitrary, and there are no standard errors or tests."
    )
    return Remark.warning(
        "separation", f"{story} Lower k, or gather more rows.", story=story, terms=labels, rows=0
    )
