"""From a curve's pooled fit to the maximum likelihood with random parameters."""

import math

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.models.correlated.groups import Groups
from abline.models.estimation import Estimation, Likelihood
from abline.models.glmm.freedom import GlmmEstimates
from abline.models.model import Model
from abline.models.nls.laplace import Grouped, Modes, conditional, maximum
from abline.models.nls.mixed_fit import NonlinearMixedFit
from abline.models.nls.mixed_predictor import GroupCurvePredictor
from abline.models.nls.profile import Search
from abline.models.nls.random import GroupEffects, RandomPart
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count, listing

SINGULAR = 3e-3  # a standard deviation, in standard errors from one group's rows


def fit_mixed(
    model: Model, sample: Sample, batch: Batch, search: Search, part: RandomPart, known: GroupEffects | None
) -> NonlinearMixedFit:
    """From the search's start and, if there are any, the `known` effects of a like fit."""
    names, rows = search.curve.names, len(batch)
    groups, numbers = Groups.learn(part.grouping.text, list(part.roles), batch)
    _require_enough(part, len(groups), rows, len(names))
    places, order, pooled = part.places(names), np.argsort(numbers, kind="stable"), search.problem(batch)
    with np.errstate(all="ignore"):
        sigma = known.sigma if known else pooled.size(search.start) / math.sqrt(rows)
        units = math.sqrt(len(groups)) / np.linalg.norm(pooled.jacobian(search.start)[:, places], axis=0)
        if sigma <= pooled.floor:
            raise AblineError("One curve fits every row exactly, so nothing varies between the groups.")
        problem = Grouped(search.curve, batch.take(order), numbers[order], places, sigma * units)
        roots = [np.diag(units * size) for size in 4.0 ** np.arange(7)]
        if known and not known.singular:
            roots = [known.root / known.sigma]
        modes, converged = _from_best(problem, search.start, roots, part.free)
        information = conditional(modes, places)[1] if modes else np.nan
    if not (modes and converged and _is_regular(information)):
        raise AblineError(
            f"The fit with random={str(part)!r} did not converge. Let fewer parameters vary, use || for "
            "effects that are not correlated, or give other start values. A parameter that must be positive "
            "is best written as exp() of another."
        )
    axes, sizes, turn = np.linalg.svd(modes.root / units[:, None])
    root = units[:, None] * (axes * np.where(sizes > SINGULAR, sizes, 0.0)) @ turn
    root[np.linalg.norm(root, axis=1) <= SINGULAR * units] = 0.0
    modes, variance = modes._replace(root=root if sizes[-1] <= SINGULAR else modes.root), modes.squares / rows
    covariances, information = conditional(modes, places)
    slopes = covariances @ modes.products[:, places]
    effects = GroupEffects(
        part=part,
        groups=groups,
        places=places,
        sigma=math.sqrt(variance),
        root=modes.root * math.sqrt(variance),
        modes=modes.u @ modes.root.T,
        covariances=covariances * variance,
        slopes=slopes,
        rank=int((sizes > SINGULAR).sum()),
        residual_df=max(rows - len(names) - float(np.einsum("gkk->", slopes[:, :, places])), 1.0),
    )
    scales = np.sqrt(information.diagonal())
    basis = Basis.of_root(
        np.linalg.inv(np.linalg.cholesky(information / np.outer(scales, scales))).T / scales[:, None]
    )
    plain = Estimates(names, modes.beta, modes.beta, basis, effects.sigma, math.inf)
    estimates = GlmmEstimates.of(plain, *_corrections(modes, effects, basis, units, rows))
    parameters = int(part.free.sum()) + 1
    estimation = Estimation(
        estimates,
        rows - len(names) - parameters,
        tuple(_singular_remarks(effects)),
        dispersion=variance,
        deviance=modes.deviance,
        likelihood=Likelihood(-modes.deviance / 2, len(names) + parameters, rows),
        compared_by="likelihood",
    )
    return NonlinearMixedFit(
        model=model,
        sample=sample,
        estimation=estimation,
        predictor=GroupCurvePredictor(
            sample.design, estimates, variance, curve=search.curve, effects=effects
        ),
        search=search,
        reml=False,
        sigma=effects.sigma,
        covariance_parameters=parameters,
    )


def _require_enough(part: RandomPart, groups: int, rows: int, parameters: int) -> None:
    name = part.grouping.text
    if groups < 2:
        raise AblineError(f"{name} has one level in the usable rows, so nothing can vary between its levels.")
    if rows <= groups * len(part.names) or rows <= parameters + part.free.sum() + 1:
        raise AblineError(
            f"{count(rows, 'row')} cannot tell {count(len(part.names), 'random parameter')} in each of "
            f"{count(groups, 'level')} of {name} from the residual error. The groups need more rows."
        )


def _from_best(
    problem: Grouped, beta: np.ndarray, roots: list[np.ndarray], free: np.ndarray
) -> tuple[Modes | None, bool]:
    """The roots grow, and the search starts from the last that gains."""
    first = None
    for root in roots:
        modes = problem.at(beta, root, None if first is None else first.u @ first.root @ np.linalg.inv(root))
        if modes is None or (first and modes.deviance > first.deviance):
            break
        first = modes
    return maximum(problem, first, free) if first else (None, False)


def _is_regular(information: np.ndarray | float) -> bool:
    scales = np.sqrt(np.maximum(np.diagonal(information), 0))
    return bool(scales.all() and np.linalg.eigvalsh(information / np.outer(scales, scales))[0] > 1e-13)


def _corrections(
    modes: Modes, effects: GroupEffects, basis: Basis, units: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `derivatives` and `shortfall` of β's covariance, by REML's expected information.

    V is taken as linear in the entries of the effects' covariance, and in a common scale.
    """
    own, across = effects.places, modes.products[:, effects.places]
    across = across - across[:, :, own] @ effects.slopes  # Z'V⁻¹X, for each group
    inner, whitened = across[:, :, own], across @ basis.root
    first, second = np.nonzero(effects.part.free)
    entries, sizes = np.zeros((len(first), len(own), len(own))), np.hypot(units, effects.sd / effects.sigma)
    entries[range(len(first)), first, second] = sizes[first] * sizes[second]
    entries += entries.mT
    moved = np.einsum("akl,glm->agkm", entries, inner)
    traces = np.einsum("agkk->a", moved)[:, None]
    information = (
        np.block([[np.einsum("agkl,bglk->ab", moved, moved), traces], [traces.T, np.array([[rows]])]]) / 2
    )
    pushed = np.einsum("akl,glp->agkp", entries, whitened)
    changes = np.array([*np.einsum("gkp,agkr->apr", whitened, pushed), np.eye(basis.rank)])
    twice = np.empty((len(changes), *changes.shape))  # X'V⁻¹ V_a V⁻¹ V_b V⁻¹X
    twice[:-1, :-1] = np.einsum("agkp,bgkr->abpr", pushed, inner @ pushed, optimize=True)
    twice[-1] = twice[:, -1] = changes
    products = changes[:, None] @ changes
    information -= np.einsum("abpp->ab", twice - products / 2)
    values, axes = np.linalg.eigh(information)
    known = values > 1e-12 * values[-1]  # nothing depends on a flat direction
    errors = (axes[:, known] / np.sqrt(values[known])).T
    derivatives = np.tensordot(errors, changes, 1)
    shortfall = np.tensordot(np.trace(derivatives, axis1=1, axis2=2) / 2, derivatives, 1)
    return derivatives, shortfall + 2 * np.tensordot(errors.T @ errors, twice - products, 2)


def _singular_remarks(effects: GroupEffects) -> list[Remark]:
    if not effects.singular:
        return []
    constant = [name for name, sd in zip(effects.part.names, effects.sd, strict=True) if not sd]
    cause = (
        f"the effects on {listing(effects.part.names)} are perfectly correlated, or one follows from the rest"
    )
    if constant:
        cause = f"the variance of {listing(constant)} between the levels of {effects.groups.name} is zero"
    text = (
        f"Singular fit: {cause}. This is the best estimate, at the boundary of what is possible. It shows "
        "that the data cannot resolve this variation, not that there is none."
    )
    return [Remark.warning("singular", text, cause=cause, constant=constant)]
