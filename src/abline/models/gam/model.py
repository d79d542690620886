"""`gam`: from a formula to the penalised problem, and from its solution to a fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from abline.formula.design import Batch
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.models.fit import Vcov
from abline.models.gam.fit import Curve, GamFit
from abline.models.gam.frame import Frame
from abline.models.gam.penalised import GaussianProblem, LikelihoodProblem, Optimum, gram
from abline.models.gam.reml import Choice, Criterion, corrected_edf
from abline.models.gam.separation import with_separation
from abline.models.gam.terms import SmoothTerm, learn_smooths, separated
from abline.models.glm.families import Binomial, Distribution, Gaussian, distribution
from abline.models.glm.response import Outcome, learn_sample, outcome, success_level
from abline.models.remarks import basis_warnings
from abline.results.errors import AblineError, require_choice
from abline.results.wording import count

FAMILIES = ("gaussian", "binomial", "poisson", "quasibinomial", "quasipoisson")
# This penalty on the unpenalised columns keeps a separated fit finite, and barely moves any other.
RIDGE = 1e-9


def gam(
    formula: str,
    data: Any,
    family: Literal["gaussian", "binomial", "poisson", "quasibinomial", "quasipoisson"] = "gaussian",
    *,
    weights: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> GamFit:
    """Fit a generalised additive model, with the smoothness of each curve chosen by REML.

    Args:
        formula: An R formula in which `s(x)` is a cubic regression spline. It takes `k` knots (10), a factor
            or number `by`, and `fx = TRUE` for no penalty.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the response, with its identity, logit or log link.
        weights: A column, or an array, of weights inversely proportional to the variances.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    require_choice("family", family, FAMILIES)
    whole, law = parse_formula(formula), distribution(family)
    specification, terms = separated(Specification(whole, weights, contrasts, functions))
    sample = learn_sample(specification, data, law)
    return fit_gam(sample, str(whole), terms, law).announced(vcov, cluster, lags)


def fit_gam(
    sample: Sample,
    formula: str,
    terms: Sequence[SmoothTerm],
    family: Distribution,
    like: Sequence[Curve] | None = None,
) -> GamFit:
    """With `like`, the knots and the smoothing parameters are those of these curves."""
    sample.source.require_room(3 * sum(term.size or 10 for term in terms), "A GAM")
    batch = sample.collect("A GAM")
    response, gaussian = outcome(batch), isinstance(family, Gaussian)
    smooths, notes = learn_smooths(terms, batch) if like is None else ([c.smooth for c in like], [])
    frame = Frame.of(sample, batch, smooths, response.y - batch.offset if gaussian else None)
    if len(batch) <= frame.free:
        raise AblineError(
            f"The model has {count(frame.free, 'coefficient')} even with every curve straight, but only "
            f"{count(len(batch), 'usable row')}. Remove terms."
        )
    choice = _choose(frame, batch, response, family, like)
    optimum = choice.optimum
    shrinkage = optimum.inverse * (np.exp(choice.logs) @ frame.roughness)
    edf, reference = 1 - shrinkage.diagonal(), 1 - np.einsum("ij,ji->i", shrinkage, shrinkage)
    eta = optimum.coefficients @ frame.x + frame.level + batch.offset
    df = max(len(batch) - float(edf.sum()), 1e-9)
    dispersion = 0.0 if frame.exact else _dispersion(family, response, eta, optimum, df)
    weights = response.prior * family.scoring(response.y, eta)[1]
    logs = iter(choice.logs.tolist())
    curves = [
        Curve(
            smooth,
            columns,
            log_penalty=next(logs) if smooth.bent else -math.inf,
            edf=float(edf[frame.inner(columns)].sum()),
            reference_df=float(reference[frame.inner(columns)].sum()),
            gram=gram(block, weights),
        )
        for smooth, columns, block in zip(smooths, frame.places, frame.blocks, strict=True)
    ]
    estimates = frame.estimates(optimum, math.sqrt(dispersion), df if family.free_dispersion else math.inf)
    warnings = [
        *basis_warnings(estimates.names, estimates.basis),
        *_doubts(frame, choice, family, batch, df),
    ]
    separation: list[str] = []
    if not gaussian:
        estimates, separation = with_separation(
            estimates, frame, optimum, sample.design, family, response.y, eta
        )
    if level := success_level(sample.design):
        notes.append(f"The model is for the probability that {sample.design.response} is {level!r}.")
    return GamFit(
        sample=sample.precisely() if frame.basis.precise else sample,
        estimates=estimates,
        estimator=partial(fit_gam, formula=formula, terms=terms, family=family),
        notes=(*sample.notes(), *notes),
        warnings=(*warnings, *separation),
        written=formula,
        terms=tuple(terms),
        family=family,
        curves=tuple(curves),
        scale=dispersion,
        edf=float(edf.sum()),
        reference_df=float(reference.sum()),
        uncertain_df=min(corrected_edf(choice, frame.roughness, dispersion), float((reference - edf).sum())),
        bias=optimum.root.T[:, frame.free :] * np.sqrt(optimum.penalty[frame.free :] * dispersion),
        converged=choice.converged,
        separation=" ".join(separation),
        **_goodness(sample, batch, response, family, eta, frame.exact, df),
    )


def _choose(
    frame: Frame, batch: Batch, response: Outcome, family: Distribution, like: Sequence[Curve] | None
) -> Choice:
    problem: GaussianProblem | LikelihoodProblem
    if isinstance(family, Gaussian):
        problem = GaussianProblem(frame.x, response.y - batch.offset - frame.level, response.weights)
    else:
        problem = LikelihoodProblem(frame.x, response, batch.offset, family)
    criterion = Criterion(problem, frame.roughness, _ridge(frame, response, family), family.free_dispersion)
    try:
        if like is not None:
            return criterion.fixed(np.array([curve.log_penalty for curve in like if curve.smooth.bent]))
        return criterion.fixed(criterion.highest) if frame.exact else criterion.minimise()
    except np.linalg.LinAlgError:
        raise AblineError(
            "The curves cannot be told apart on these rows. Remove a term that repeats another, or lower k."
        ) from None


def _ridge(frame: Frame, response: Outcome, family: Distribution) -> np.ndarray:
    size = 0.0 if isinstance(family, Gaussian) else RIDGE * float(np.mean(response.prior))
    return np.where(np.arange(len(frame.x)) < frame.free, size, 0.0)


def _dispersion(
    family: Distribution, response: Outcome, eta: np.ndarray, optimum: Optimum, df: float
) -> float:
    """Pearson's estimate, with Fletcher's (2012) correction for sparse counts."""
    if not family.free_dispersion:
        return 1.0
    if isinstance(family, Gaussian):
        return optimum.deviance / df
    scores, weights = family.scoring(response.y, eta)
    relative = scores / np.maximum(weights, np.finfo(float).tiny)
    correction = max(float(np.mean(family.variance_slope(family.link.inverse(eta)) * relative)), -0.9)
    return float(np.sum(response.prior * scores * relative)) / df / (1 + correction)


def _goodness(
    sample: Sample,
    batch: Batch,
    response: Outcome,
    family: Distribution,
    eta: np.ndarray,
    exact: bool,
    df: float,
) -> dict[str, Any]:
    y, rows, prior = response.y, len(batch), np.broadcast_to(response.prior, len(batch))
    intercept, centre = sample.design.layout.intercept, y[0] + prior @ (y - y[0]) / prior.sum()
    deviance = 0.0 if exact else float(prior @ family.deviance(y, eta))
    if isinstance(family, Gaussian):
        target = y - batch.offset
        target = target - target[0] - prior @ (target - target[0]) / prior.sum() if intercept else target
        null = float(prior @ target**2)
    elif intercept:
        constant = LikelihoodProblem(np.ones((1, rows)), response, batch.offset, family)
        null = constant.solve(np.full(1, RIDGE * prior.mean())).deviance
    else:
        null = float(prior @ family.deviance(y, np.zeros(rows) + batch.offset))
    variance = deviance / rows if family.free_dispersion else 1.0
    loglik = family.loglik(y, eta, prior, variance, response.trials).sum() if variance else math.inf
    total, left = (np.var(np.sqrt(prior) * (y - mean)) for mean in (centre, family.link.inverse(eta)))
    adj_r2 = 1 - left * (rows - 1) / (total * df) if total else math.nan
    return {"deviance": deviance, "null_deviance": null, "loglik": float(loglik), "adj_r2": float(adj_r2)}


def _doubts(frame: Frame, choice: Choice, family: Distribution, batch: Batch, df: float) -> list[str]:
    text, response, doubts = batch.design.response, outcome(batch), []
    constant = not np.ptp(response.y) and not batch.design.offsets
    if frame.exact or (constant and family.free_dispersion):
        how = f"{text} is constant" if constant else f"Straight lines fit {text} exactly"
        doubts.append(f"{how}, so the standard errors and tests mean nothing.")
    elif family.free_dispersion and df < 1:
        doubts.append(
            "The curves leave less than one degree of freedom to estimate the error, so the standard errors "
            "and tests mean nothing. Lower k, or remove terms."
        )
    if not choice.converged:
        doubts.append(
            "The search for the smoothing parameters did not converge, so no number here can be trusted. "
            "Lower k, or remove terms that repeat each other."
        )
    counts = response.y * (response.prior if isinstance(family, Binomial) else 1)
    if family.discrete and not np.allclose(counts, np.rint(counts), rtol=0, atol=1e-3):
        doubts.append(
            f"The counts in {text} are not whole numbers, so the {family.name} standard errors and "
            f"likelihood do not apply. Use family='quasi{family.name}'."
        )
    return doubts
