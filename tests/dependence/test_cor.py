"""Correlation matrices, and what is made of them."""

import json
import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.sparse.csgraph import minimum_spanning_tree
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.dependence import coefficients
from abline.dependence.ml_information import effective_rows

R = reference("dependence")
METHODS = ["pearson", "spearman", "kendall"]


@pytest.fixture(scope="module")
def cars():
    return ab.cor(dataset("mtcars"))


@pytest.mark.parametrize("method", METHODS)
def test_as_in_r(method):
    air, want = dataset("airquality"), R[method]
    assert_close(ab.cor(air, method, "complete").r, want["complete"])
    for adjust in ("holm", "fdr", "bonferroni"):
        found = ab.cor(air, method, adjust=adjust)
        assert_close(found.r, want["pairwise"])
        assert_close(
            [found.tidy()["p_value"], found.tidy()["p_adjusted"]], [want["p"], want[adjust]], rtol=1e-7
        )
    assert found.n[0].tolist() == [116, 111, 116, 116, 116, 116]


def test_sidak_keeps_small_p_values():
    found = ab.cor(dataset("airquality"), adjust="sidak")
    assert_close(found.p_adjusted[0, 3], 15 * found.p[0, 3])
    assert_close(found.p_adjusted[0, 4], 1 - (1 - found.p[0, 4]) ** 15)


@pytest.mark.parametrize("direct_rows", [0, 1000])
def test_kendall_with_ties_and_gaps(direct_rows, monkeypatch):
    monkeypatch.setattr(coefficients, "DIRECT_ROWS", direct_rows)
    random = np.random.default_rng(0)
    values = random.normal(size=(700, 6)) + random.normal(size=(700, 1))
    values[:, 2:5] = values[:, 2:5].round()
    values[:, 3:][random.random((700, 3)) < 0.2] = np.nan
    found = ab.cor(values, "kendall")
    for a, b in combinations(range(6), 2):
        want = stats.kendalltau(*values[~np.isnan(values[:, a] + values[:, b])][:, [a, b]].T)
        assert_close([found.r[a, b], found.p[a, b]], [want.statistic, want.pvalue], rtol=1e-10)


@pytest.mark.filterwarnings("ignore:The matrix is not positive")
@pytest.mark.parametrize("far", [1e9, 1e200])
def test_values_outside_a_pair_cost_it_no_digits(far):
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    found = ab.cor({"x": [*x, -far, far], "y": [*y, None, None]})
    assert_close(found["x", "y"], np.corrcoef(x, y)[0, 1], rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_each_undefined_entry_has_its_cause(method):
    data = {
        "x": [1, 2, 3, 4, 5, 6],
        "flat": [0.1] * 6,
        "early": [1, 3, 2, 4, None, None],
        "late": [None, None, 5, 1, 2, 7],
        "step": [0.3, 0.3, 0.3, 0.3, 1, 2],
        "empty": [None] * 6,
    }
    with pytest.warns(ab.AblineWarning):
        found = ab.cor(data, method)
    assert [warning.rpartition(": ")[2] for warning in found.warnings] == [
        "flat.",
        "empty.",
        "early with late.",
        "early with step.",
    ]
    assert np.isnan(found["early", "step"]) and np.isfinite(found["x", "late"])
    assert found.plot().axes
    with pytest.raises(ab.AblineError, match="flat and empty"):
        found.partial()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ({"x": [1, 2, 3], "g": list("abc")}, {}, "2 numeric columns"),
        ({"x": [1, 2], "y": [2, 1]}, {}, "at least 3"),
        ({"x": [1, 2, 3, None], "y": [None, 2, 1, 3]}, {"missing": "complete"}, "pairwise"),
        ({"x": [1, 2, 3], "y": [2, 1]}, {}, "differ in length"),
        ({"x": [1, 2, 3], "y": [2, 1, 4]}, {"method": "kendall", "missing": "ml"}, "Pearson"),
        ({"x": [1, 2, 3], "y": [2, 1, 4]}, {"columns": ["x", "z"]}, "no column 'z'"),
    ],
)
def test_bad_input(data, options, cause):
    with pytest.raises(ab.AblineError, match=cause):
        ab.cor(data, **options)


def test_an_indefinite_matrix_says_so_and_is_repaired():
    with pytest.warns(ab.AblineWarning, match="not positive semi-definite"):
        found = ab.cor(np.array(R["gappy"]["data"], dtype=float))
    assert_close(found.nearest(), R["gappy"]["nearest"], atol=1e-6)
    assert np.linalg.eigvalsh(found.nearest())[0] > 0
    with pytest.raises(ab.AblineError, match="semi-definite"):
        found.partial()


def test_a_partial_correlation_has_the_regression_coefficient_s_test():
    trees = dataset("trees")
    partial, fit = ab.cor(trees).partial(), ab.lm("Volume ~ Girth + Height", trees).tidy()
    assert_close(partial.p[2, :2], fit["p_value"][1:])
    assert_close(partial["Volume", "Height"], fit["statistic"][2] / np.hypot(fit["statistic"][2], 28**0.5))


def test_determined_variables_have_no_partial_correlations():
    data = dataset("mtcars")[["mpg", "qsec", "wt", "hp"]]
    with pytest.warns(ab.AblineWarning, match="wt, hp and total are undefined"):
        partial = ab.cor(data.assign(total=100 * data.wt + data.hp)).partial()
    assert np.isnan(partial.r[2:]).all()
    want = ab.cor(data).partial()
    assert_close([partial.r[0, 1], partial.p[0, 1]], [want.r[0, 1], want.p[0, 1]])


def test_factors_with_more_variables_than_rows():
    random = np.random.default_rng(0)
    values = random.normal(size=(100, 3)) @ random.normal(size=(3, 1000)) + 2 * random.normal(
        size=(100, 1000)
    )
    assert ab.n_factors(values, permutations=39).k == 3
    estimate = np.asarray(ab.cor(values).factor(3))
    assert (estimate.diagonal() == 1).all() and np.linalg.eigvalsh(estimate)[0] > 0.05


def test_factor_as_defined(cars):
    values, vectors = np.linalg.eigh(cars.r)
    want = vectors[:, -2:] * values[-2:] @ vectors[:, -2:].T
    np.fill_diagonal(want, 1)
    assert_close(cars.factor(2), want)


def test_too_many_factors_stay_definite():
    with pytest.warns(ab.AblineWarning, match="fewer factors"):
        estimate = ab.cor(np.random.default_rng(0).normal(size=(4, 8))).factor(5)
    assert np.linalg.eigvalsh(estimate)[0] > 0


def test_noise_has_no_factors_and_gaps_are_allowed():
    assert ab.n_factors(np.random.default_rng(0).normal(size=(200, 8))).k == 0
    found = ab.n_factors(dataset("airquality"))
    assert found.k == 1 and found.plot().axes


def test_map_tree_and_clusters(cars):
    places = cars.mds()
    assert_close(np.abs([places["dim_1"], places["dim_2"]]).T, np.abs(R["mds"]))
    assert_close(cars.tree()["distance"], np.sort(minimum_spanning_tree(cars.distance()).data))
    for linkage in ("average", "single", "complete", "ward"):
        assert_close(cars.cluster(linkage=linkage).heights, R[linkage])
    assert (
        len(set(zip(cars.cluster(4).groups, R["groups"], strict=True)))
        == len(set(cars.cluster(4).groups))
        == 4
    )


def test_a_copied_column_is_an_edge_of_length_zero():
    data = dataset("trees")
    tree = ab.cor(data.assign(negated=-data.Height)).tree(absolute=True)
    assert len(tree) == 3 and (tree["a"][0], tree["b"][0]) == ("Height", "negated")
    assert tree["distance"][0] < 1e-7


@pytest.mark.parametrize("kind", ["heatmap", "mds", "tree", "cluster"])
def test_plots_name_every_variable(cars, kind):
    for found in (pickle.loads(pickle.dumps(cars)), ab.cor(dataset("cars"))):
        ax = found.plot(kind).axes[0]
        assert {text.get_text() for text in [*ax.texts, *ax.get_yticklabels()]} >= set(found.names)


def test_complete_rows_are_worth_their_number():
    values = dataset("trees").to_numpy()
    assert_close(effective_rows(stats.zscore(values), np.corrcoef(values.T))[np.triu_indices(3, 1)], [31] * 3)


def test_likelihood_undoes_selection_and_its_intervals_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(30):
        x, noise = random.normal(size=(2, 400))
        pair = ab.cor({"x": x, "y": np.where(x > 0, 0.6 * x + 0.8 * noise, np.nan)}, missing="ml").tidy()
        covered.append(pair["conf_low"][0] < 0.6 < pair["conf_high"][0])
    assert np.mean(covered) > 0.85


def test_the_command():
    content = json.loads(run("cor", data_path("SLID"), "--method", "spearman", "--format", "json").stdout)
    assert content["names"] == ["wages", "education", "age"]
    assert "sex and language" in content["notes"][0]
    lines = run("cor", data_path("mtcars"), "--columns", "mpg,wt", "--format", "csv").stdout.splitlines()
    assert lines[1].startswith("mpg,wt,-0.8676")
