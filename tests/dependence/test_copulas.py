"""The copula families and their fitting."""

import pickle
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import special, stats
from support import assert_close, dataset, reference

import abline as ab
from abline.dependence.copulas import (
    Archimedean,
    Clayton,
    Frank,
    Gaussian,
    GaussianMixture,
    Gumbel,
    Independence,
    Joe,
    Student,
)

VEE = GaussianMixture([0.4, 0.6], [[-1, 0], [1, 0.3]], [[[1, -0.8], [-0.8, 1]], [[0.5, 0.6], [0.6, 2]]])
AMH = Archimedean(lambda t: np.log1p(0.3 * (1 - t) / t), lambda s: 0.3 / (np.exp(s) - 0.7))
FITTED = [
    Gaussian(-0.6),
    Student(0.5, 3.5),
    Clayton(2),
    Gumbel(2.5),
    Frank(5),
    Frank(-8),
    Joe(2),
    Clayton(1.5).rotated(90),
    Gumbel(1.8).rotated(180),
    Gumbel(2).rotated(270),
]
EVERY = [*FITTED, Independence(), VEE, AMH]
STRONG = [
    Gaussian(0.999999),
    Student(-0.9999, 2.5),
    Clayton(500),
    Gumbel(500),
    Frank(3000),
    Frank(-3000),
    Joe(500),
]
WEAK = [Clayton(0), Clayton(1e-12), Gumbel(1), Frank(0), Frank(-1e-12), Joe(1), Gaussian(0)]
EDGES = np.array([0, 1e-300, 1e-15, 1e-4, 0.3, 0.5, 0.9999, 1 - 1e-15, 1])


def named(copula):
    return copula.title


@pytest.mark.parametrize("copula", EVERY, ids=named)
def test_the_density_integrates_to_one_with_uniform_margins(copula):
    scores = np.arange(-6, 6.01, 0.06)
    u, weights = special.ndtr(scores), 0.06 * stats.norm.pdf(scores)
    density = copula.pdf(u[:, None], u)
    assert_close(weights @ density @ weights, 1, rtol=1e-6)
    assert_close([(weights @ density)[60:140], (density @ weights)[60:140]], np.ones(160), rtol=1e-5)


@pytest.mark.parametrize("copula", EVERY, ids=named)
def test_the_density_is_the_derivative_of_the_cdf(copula):
    (u, v), h = np.random.default_rng(0).uniform(0.1, 0.9, (2, 20)), 2e-4
    mass = sum(a * b * copula.cdf(u + a * h, v + b * h) for a in (-1, 1) for b in (-1, 1))
    assert_close(mass / (4 * h * h), copula.pdf(u, v), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("copula", [*EVERY, *STRONG, *WEAK], ids=named)
def test_samples_follow_the_copula(copula):
    u, v = copula.sample(6000, seed=3).T
    assert min(stats.kstest(margin, "uniform").pvalue for margin in (u, v)) > 0.001
    assert_close(stats.kendalltau(u, v).statistic, copula.tau, atol=0.025)
    for a, b in ((0.1, 0.2), (0.3, 0.8), (0.9, 0.6)):
        assert_close(np.mean((u <= a) & (v <= b)), copula.cdf(a, b), atol=0.02)


@pytest.mark.parametrize("copula", [*FITTED, VEE, *STRONG, *WEAK], ids=named)
def test_the_edges(copula):
    assert_close([copula.cdf(EDGES, 1), copula.cdf(1, EDGES)], [EDGES, EDGES], rtol=0)
    assert not copula.cdf(0, EDGES).any()
    assert (np.diff(copula.cdf(EDGES[:, None], EDGES)) > -1e-13).all()
    assert np.isfinite(copula.logpdf(EDGES[:, None], EDGES)).all()


@pytest.mark.parametrize("copula", WEAK, ids=named)
def test_the_limit_of_independence(copula):
    u = EDGES[2:-1]
    assert_close(copula.cdf(u[:, None], u), np.outer(u, u))
    assert_close(copula.logpdf(u[:, None], u), np.zeros(36), atol=1e-8)


TEXTBOOK = {
    Clayton: lambda u, v, t: (u**-t + v**-t - 1) ** (-1 / t),
    Gumbel: lambda u, v, t: (-(((-u.ln()) ** t + (-v.ln()) ** t) ** (1 / t))).exp(),
    Frank: lambda u, v, t: -(1 + ((-t * u).exp() - 1) * ((-t * v).exp() - 1) / ((-t).exp() - 1)).ln() / t,
    Joe: lambda u, v, t: 1 - (1 - (1 - (1 - u) ** t) * (1 - (1 - v) ** t)) ** (1 / t),
}


@pytest.mark.parametrize("family", TEXTBOOK)
@pytest.mark.parametrize("point", [(0.7, 0.75), (1e-12, 2e-12), (0.999, 0.9985)])
def test_strong_dependence_against_exact_arithmetic(family, point):
    with localcontext(prec=300):
        (u, v), t, h, cdf = map(Decimal, point), Decimal(60), Decimal("1e-40"), TEXTBOOK[family]
        density = (cdf(u + h, v + h, t) - cdf(u + h, v, t) - cdf(u, v + h, t) + cdf(u, v, t)) / h**2
        want = [float(cdf(u, v, t)), float(density)]
    assert_close([family(60).cdf(*point), family(60).pdf(*point)], want, rtol=1e-11)


def test_elliptical_cdfs_as_in_r():
    want = reference("dependence")["elliptical"]
    u, v = np.transpose(want["points"])
    assert_close(Gaussian(-0.7).cdf(u, v), want["gaussian"], rtol=1e-11, atol=1e-16)
    assert_close(Student(-0.7, 3).cdf(u, v), want["student"], rtol=1e-11)


@pytest.mark.parametrize("copula", [c for c in FITTED if c.family != "gaussian"], ids=named)
def test_tail_dependence_is_the_limit(copula):
    t = 1e-9
    limits = [copula.cdf(t, t) / t, (2 * t - 1 + copula.cdf(1 - t, 1 - t)) / t]
    assert_close(copula.tail_dependence, limits, atol=2e-3)


def test_a_generator_gives_its_family():
    own, (u, v) = (
        Archimedean(lambda t: (-np.log(t)) ** 3, lambda s: np.exp(-(s ** (1 / 3)))),
        Gumbel(3).sample(50).T,
    )
    assert_close(own.pdf(u, v), Gumbel(3).pdf(u, v), rtol=1e-6)
    assert_close([own.tau, *own.tail_dependence], [2 / 3, *Gumbel(3).tail_dependence], atol=1e-5)
    clayton = Archimedean(lambda t: t**-2.0 - 1, lambda s: (1 + s) ** -0.5)
    assert_close(clayton.tail_dependence, Clayton(2).tail_dependence, atol=1e-5)


def test_a_generator_that_is_finite_at_zero():
    copula = Archimedean(lambda t: 1 - np.sqrt(t), lambda s: (1 - s) ** 2)
    assert copula.cdf(0.1, 0.1) == copula.pdf(0.1, 0.1) == 0
    assert_close(copula.tau, -1 / 3, rtol=1e-5)
    assert_close(stats.kendalltau(*copula.sample(4000).T).statistic, -1 / 3, atol=0.03)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Gumbel(0.5), "at least 1"),
        (lambda: Joe(np.nan), "at least 1"),
        (lambda: Clayton(-1), "rotated"),
        (lambda: Gaussian(1), "between -1 and 1"),
        (lambda: Student(0.5, 0), "df"),
        (lambda: Frank("2"), "finite number"),
        (lambda: Frank(2).cdf(1.5, 0.5), "uniformize"),
        (lambda: Frank(2).pdf([0.1, 0.2], [0.1, 0.2, 0.3]), "equal length"),
        (lambda: Frank(2).rotated(45), "270"),
        (lambda: GaussianMixture([0.5, 0.6], VEE.means, VEE.covs), "sum to 1"),
        (lambda: GaussianMixture([1], [[0, 0]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: Archimedean(np.log, np.exp), "fall to 0"),
        (lambda: Archimedean(lambda t: 1 - t * t, lambda s: np.sqrt(1 - s)), "convex"),
        (lambda: Archimedean(lambda t: -np.log(t), np.exp), "undo"),
        (lambda: ab.copula(range(30), np.arange(30) ** 3), "perfectly monotone"),
        (lambda: ab.copula([1, 2, 3], [1, 3, 2], "gumble"), "gumbel"),
    ],
)
def test_bad_input(make, cause):
    with pytest.raises(ab.AblineError, match=cause):
        make()


@pytest.mark.parametrize("copula", FITTED, ids=named)
def test_samples_return_the_family_and_its_parameters(copula):
    u, v = copula.sample(2500, seed=2).T
    family = (
        "auto" if copula.family not in ("joe", "clayton") else copula.family
    )  # each is like the other turned
    fit = ab.copula(np.exp(u), special.ndtri(v), family)
    assert (fit.family, fit.rotation) == (copula.family, getattr(copula, "degrees", 0))
    assert (np.abs(fit.params.values() - copula.params.values()) < 3.5 * fit.se.values()).all()
    assert_close(fit.loglik, fit.copula.logpdf(*fit.ranks.T).sum())


def test_the_standard_error_allows_for_ranks():
    fit = ab.copula(*Gaussian(0.6).sample(8000).T, "gaussian")
    assert_close(fit.se, (1 - 0.36) / 8000**0.5, rtol=0.06)  # known margins would give 0.86 of this


def test_independence_is_chosen_for_noise():
    fit = ab.copula(*Independence().sample(500).T)
    assert fit.family == "independence" and "Independence copula" in str(fit)


def test_a_poor_fit_is_reported_and_a_mixture_mends_it():
    u, v = VEE.sample(600).T
    with pytest.warns(ab.AblineWarning, match="does not fit"):
        ab.copula(u, v)
    fit = ab.copula(u, v, "gaussian_mixture")
    assert fit.loglik > VEE.logpdf(*fit.ranks.T).sum()


def test_ties_and_limits_are_reported():
    u, v = Gumbel(2).sample(300).T
    with pytest.warns(ab.AblineWarning, match="heavy ties"):
        ab.copula(np.round(4 * u), v, "frank")
    with pytest.warns(ab.AblineWarning) as said:
        assert ab.copula(u, v, "gumbel", rotation=90).params["theta"] == 1
    assert "limit of the range" in str(said[0].message)


def test_uniformize():
    assert_close(ab.uniformize([10, None, 5, 10]), [2.5 / 4, np.nan, 1 / 4, 2.5 / 4])
    assert_close(ab.uniformize({"a": [3, 1, 2], "b": [0, 5, 9]}), np.array([[3, 1], [1, 2], [2, 3]]) / 4)


@pytest.mark.parametrize("kind", ["density", "points", "hexagons"])
def test_plots(kind):
    air = dataset("airquality")
    fit = pickle.loads(pickle.dumps(ab.copula(air.Wind, air.Ozone, "frank")))
    assert [ax.get_title("left") for ax in fit.plot(kind).axes[:1]] == ["Data"]
    assert [panel.title for panel in fit.copula.chart(kind, scale="normal").panels] == ["Frank copula"]
