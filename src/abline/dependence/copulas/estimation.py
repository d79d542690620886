"""Maximum pseudo-likelihood for each family, and its standard errors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from abline.dependence.copulas.archimedean import Clayton, Frank, Gumbel, Joe
from abline.dependence.copulas.base import Copula, Independence
from abline.dependence.copulas.elliptical import Gaussian, Student
from abline.dependence.copulas.margin import Margin
from abline.dependence.copulas.mixture import GaussianMixture
from abline.results.errors import AblineError

# Each family on a scale where its likelihood is nearly quadratic, and the range that is searched.
ONE_PARAMETER: dict[str, tuple[Callable[[float], Copula], float, float]] = {
    "gaussian": (lambda z: Gaussian(math.tanh(z)), -7.0, 7.0),
    "clayton": (lambda z: Clayton(math.expm1(z)), 0.0, 7.5),
    "gumbel": (lambda z: Gumbel(math.exp(z)), 0.0, 7.0),
    "frank": (lambda z: Frank(math.sinh(z)), -9.0, 9.0),
    "joe": (lambda z: Joe(math.exp(z)), 0.0, 7.5),
}
ONE_SIDED = ("clayton", "gumbel", "joe")  # positive dependence only, unless rotated
LEAST_DF, MOST_DF = 1.0, 200.0
NODES = 600  # beyond so many rows, quantiles are interpolated between this many


@dataclass(frozen=True)
class Candidate:
    """A fitted copula. It is `bounded` if the likelihood is greatest at an end of the range searched."""

    copula: Copula
    rotation: int
    loglik: float
    free: int
    bounded: bool = False

    def bic(self, rows: int) -> float:
        return self.free * math.log(rows) - 2 * self.loglik


def estimate(family: str, rotation: int, u: Margin, v: Margin) -> Candidate:
    if family == "independence":
        return Candidate(Independence(), 0, 0.0, 0)
    if family == "student":
        return _student(u, v)
    if family == "gaussian_mixture":
        return _mixture(u, v)
    make, low, high = ONE_PARAMETER[family]
    best, loglik = _peak(lambda z: make(z).rotated(rotation).log_density(u, v).sum(), low, high)
    return Candidate(make(best).rotated(rotation), rotation, loglik, 1, best in (low, high))


def _peak(
    loglik: Callable[[float], float], low: float, high: float, within: float = 1e-8
) -> tuple[float, float]:
    found = optimize.minimize_scalar(lambda z: -loglik(z), bounds=(low, high), options={"xatol": within})
    for end in (low, high):
        if abs(found.x - end) < 1e-3 and (there := loglik(end)) >= -found.fun - 1e-9:
            return end, float(there)
    return float(found.x), float(-found.fun)


def _quantiles(exact: Callable[[Margin], np.ndarray], margin: Margin) -> np.ndarray:
    """Student's quantiles are dear, and their inverse sinh is a very smooth function of the normal ones."""
    if len(margin.p) <= NODES:
        return exact(margin)
    from scipy.interpolate import CubicSpline

    nodes = np.linspace(margin.scores.min(), margin.scores.max(), NODES)
    return np.sinh(CubicSpline(nodes, np.arcsinh(exact(Margin.of_scores(nodes))))(margin.scores))


def _student(u: Margin, v: Margin) -> Candidate:
    """The profile over the degrees of freedom, since each value needs new quantiles."""
    _, low, high = ONE_PARAMETER["gaussian"]

    def profile(log_df: float) -> tuple[float, float]:
        df = math.exp(log_df)
        x, y = (_quantiles(Student(0.0, df).quantiles, margin) for margin in (u, v))
        z, joint = _peak(lambda z: Student(math.tanh(z), df).log_joint(x, y).sum(), low, high)
        return z, joint + (df + 1) / 2 * np.log1p(np.square([x, y]) / df).sum()

    ends = math.log(LEAST_DF), math.log(MOST_DF)
    log_df, loglik = _peak(lambda log_df: profile(log_df)[1], *ends, within=1e-5)
    z = profile(log_df)[0]
    return Candidate(
        Student(math.tanh(z), math.exp(log_df)), 0, loglik, 2, log_df in ends or z in (low, high)
    )


def _two_components(free: np.ndarray) -> GaussianMixture:
    """The first has standard margins, since a copula cannot see location or scale."""
    share, (a, b), (first, second) = special.expit(free[0]), np.exp(free[3:5]), np.tanh(free[5:])
    covs = [[[1, first], [first, 1]], [[a * a, second * a * b], [second * a * b, b * b]]]
    return GaussianMixture([share, 1 - share], [[0, 0], free[1:3]], covs)


def _mixture_quantiles(mixture: GaussianMixture, margin: Margin, axis: int) -> np.ndarray:
    """Interpolated in a table of the distribution function, which needs no search."""
    from scipy.interpolate import PchipInterpolator

    deviations = np.sqrt(mixture.covs[:, axis, axis])
    nodes = np.sort((mixture.means[:, axis] + np.linspace(-6, 6, NODES // 2)[:, None] * deviations).ravel())
    standard = mixture.standardised(nodes, axis)
    table = Margin(mixture.weights @ special.ndtr(standard), mixture.weights @ special.ndtr(-standard))
    scores, kept = np.unique(np.clip(table.scores, -40, 40), return_index=True)
    return PchipInterpolator(scores, nodes[kept])(margin.scores)


def _mixture(u: Margin, v: Margin) -> Candidate:
    """The best of several local maxima. The bounds keep a component from collapsing on a few points."""

    def loss(free: np.ndarray) -> float:
        mixture = _two_components(free)
        x, y = _mixture_quantiles(mixture, u, 0), _mixture_quantiles(mixture, v, 1)
        return -float(mixture.log_density_at(x, y).mean())

    limits, z = (
        np.array([3.5, 7, 7, 2, 2, 3.5, 3.5]),
        math.atanh(0.95 * np.corrcoef(u.scores, v.scores)[0, 1]),
    )
    starts = [[0, x, y, 0, 0, -1, 1] for x, y in ((2, 0), (-2, 0), (0, 2), (0, -2), (0.1, 0.1))]
    starts += [[0.5, x, math.copysign(x, z), 0.3, 0.3, z, z] for x in (1.5, -1.5)]
    bounds = optimize.Bounds(-limits, limits)
    # A few steps from every start show which are worth following.
    trials = [optimize.minimize(loss, start, bounds=bounds, options={"maxiter": 8}) for start in starts]
    runs = [optimize.minimize(loss, t.x, bounds=bounds) for t in sorted(trials, key=lambda t: t.fun)[:2]]
    best = min((run for run in runs if run.success), key=lambda run: run.fun, default=None)
    if best is None:
        raise AblineError("The fit of the Gaussian mixture did not converge. Choose another family.")
    mixture = _two_components(best.x)
    return Candidate(
        mixture, 0, float(mixture.log_density(u, v).sum()), 7, bool((abs(best.x) >= limits).any())
    )


def standard_errors(found: Candidate, u: Margin, v: Margin) -> np.ndarray:
    """They allow for the ranks' being estimated (Genest, Ghoudi and Rivest, 1995). NaN at a bound."""
    params = found.copula.params
    if found.bounded or found.free != len(params) or not found.free:
        return np.full(len(params), np.nan)
    base = getattr(found.copula, "base", found.copula)

    def moved(name: str, value: float) -> np.ndarray:
        return replace(base, **{name: value}).rotated(found.rotation).log_density(u, v)

    columns = []
    for name, value in params.items():
        step = 1e-4 * (1 - abs(value) if name == "rho" else max(abs(value), 1.0))
        below = max(value - step, {"clayton": 0.0, "gumbel": 1.0, "joe": 1.0}.get(base.family, -np.inf))
        columns.append((moved(name, value + step) - moved(name, below)) / (value + step - below))
    scores = np.column_stack(columns)
    influence = (
        scores - _through_ranks(found.copula, scores, u, v, 0) - _through_ranks(found.copula, scores, u, v, 1)
    )
    moves = (influence - influence.mean(axis=0)) @ np.linalg.pinv(scores.T @ scores)
    return np.linalg.norm(moves, axis=0)


def _through_ranks(copula: Copula, scores: np.ndarray, u: Margin, v: Margin, axis: int) -> np.ndarray:
    """What each row does to the scores by raising the ranks of the rows above it."""
    own = (u, v)[axis]
    step = 1e-5 * np.minimum(own.p, own.q)
    up, down = (Margin(own.p + shift, own.q - shift) for shift in (step, -step))
    ends = [copula.log_density(*((shifted, v), (u, shifted))[axis]) for shifted in (up, down)]
    order = np.argsort(-own.p)
    totals = np.cumsum((scores * ((ends[0] - ends[1]) / (2 * step))[:, None])[order], axis=0)
    return totals[np.searchsorted(-own.p[order], -own.p, side="right") - 1] / len(order)
