import warnings

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab
from abline.numerics.correspondence import correspondence_order

R = reference("exploring")
GAPS = ab.missing(
    {f"v{k + 1}": np.where(gaps, np.nan, 1.0) for k, gaps in enumerate(np.transpose(R["gaps"]))}
)


@pytest.mark.parametrize("correct", [True, False])
@pytest.mark.parametrize("other", [2, 4])
def test_the_chi_squared_test_is_rs(other, correct):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        test = GAPS.test("v1", f"v{other}", correct=correct)
    assert_close([test.statistic, test.p_value], R[f"chisq {other} {str(correct).upper()}"])


def test_few_rows_get_fishers_test_and_none_an_error():
    gaps = ab.missing(dataset("airquality"))
    with pytest.warns(ab.AblineWarning, match="Fisher's exact test gives p = 0.68"):
        gaps.test("Ozone", "Solar.R")
    for other, message in {"Wind": "No value of Wind", "Ozone": "twice", "ozon": "Did you mean"}.items():
        with pytest.raises(ab.AblineError, match=message):
            gaps.test("Ozone", other)


@pytest.mark.parametrize("linkage", ["average", "single", "complete", "median", "ward"])
def test_linkages_are_hclusts(linkage):
    assert_close(GAPS.cluster(linkage=linkage).heights, R[f"gaps {linkage}"])
    GAPS.plot("cluster", linkage=linkage)


def test_patterns_cluster_too():
    found = GAPS.cluster(linkage="single", of="patterns")
    assert len(found.names) == R["patterns"] and "groups of patterns" in str(found)
    assert_close(found.heights, R["patterns single"])


def test_the_map_follows_correspondence_analysis():
    order = [int(name[1:]) for name in GAPS.chart("correspondence").panels[0].y.ticks]
    assert R["gaps correspondence"] in (order, order[::-1])


def test_correspondence_recovers_shuffled_bands_that_do_not_touch():
    band = np.eye(6) + np.eye(6, k=1)
    table = np.pad(np.kron(np.eye(2), band), (0, 1))
    random = np.random.default_rng(0)
    shuffled = table[np.ix_(random.permutation(13), random.permutation(13))]
    rows, columns = np.nonzero(shuffled[np.ix_(*correspondence_order(shuffled))])
    assert np.abs(rows - columns).max() == 1


def test_trees_keep_an_interaction_that_matching_loses():
    random = np.random.default_rng(0)
    x, g = random.normal(size=800), random.integers(2, size=800)
    y = x * (2 * g - 1) + 0.3 * random.normal(size=800)
    data = {"x": x, "g": g, "y": np.where(random.random(800) < 0.4, np.nan, y)}
    with pytest.warns(ab.AblineWarning, match="imputed to agree with x:g"):
        matched, grown = (
            ab.pool([ab.lm("y ~ x * g", table) for table in ab.impute(data, method, m=5).datasets])
            for method in ("pmm", "tree")
        )
    assert matched.coef["x:g"] < 1.3 and abs(grown.coef["x:g"] - 2) < 0.35


def test_a_tree_does_not_claim_to_explain_noise():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    filled = ab.impute({"a": a, "b": np.where(b > 1, np.nan, b)}, "tree", m=5)
    assert filled.main_table()["explained"][0] < 0.05


def test_the_plot_of_transformations_shows_the_logarithm():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = np.exp(x + 0.2 * noise)
    y[::5] = np.nan
    for line in ab.impute({"x": x, "y": y}, "flexible", m=3).chart("transformations").panels[0].marks:
        assert np.corrcoef(np.log(line.x), line.y)[0, 1] > max(0.9, np.corrcoef(line.x, line.y)[0, 1])
