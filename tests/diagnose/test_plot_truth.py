"""What a plot shows must be true of the family that it is drawn for."""

import numpy as np
import pytest

import abline as ab
from abline.results.chart import Band, Labels, Line, Points, Rule

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")

rng = np.random.default_rng(0)
X, NOISE, GROUP = rng.uniform(0, 10, 400), rng.normal(size=400), np.arange(400) % 20
DATA = {
    "x": X,
    "z": rng.normal(size=400),
    "d": GROUP % 2,
    "f": np.array(["a", "b"])[GROUP % 2],
    "g": GROUP,
    "y": 50 + X + NOISE,
    "count": rng.poisson(np.exp(X / 5)) * (NOISE > -1),
}


def marks(panel, kind):
    return [mark for mark in panel.marks if isinstance(mark, kind)]


@pytest.mark.parametrize("kind", ["heatmap", "mds", "tree", "cluster"])
def test_an_unknown_option_is_refused_with_the_known_ones(kind):
    with pytest.raises(ab.AblineError, match=r"'order'.*takes.*absolute"):
        ab.cor(DATA).plot(kind, order=True)


def test_a_table_refuses_an_unknown_option():
    with pytest.raises(ab.AblineError, match="'order'"):
        ab.lm("y ~ x", DATA).slopes().plot(order=True)


def test_the_lasso_marks_both_penalties():
    fit = ab.lasso("y ~ x + z", DATA)
    marked = [points.x[0] for points in marks(fit.chart().panels[1], Points)]
    assert marked == [fit.glance()["penalty_min"], fit.glance()["penalty_1se"]]


def test_a_lasso_tells_a_small_slope_from_none_and_shares_the_scale_of_its_effects():
    fit = ab.lasso("y ~ x + z + d", DATA | {"x": 1000 * X, "y": X + 5 * DATA["d"]}, penalty=0.1)
    assert marks(fit.chart("coefficients").panels[0], Points)[0].names == {
        0: f"{fit.coef['x']:.2g}",
        1: "left out",
    }
    assert fit.chart("effects").share_y


def test_an_effect_that_is_taken_back_is_not_called_the_response():
    assert ab.lm("log(y) ~ x", DATA).chart("effects").panels[0].y.label == "Geometric mean of y"
    assert ab.quantile("log(y) ~ x", DATA).chart("effects").panels[0].y.label == "Median of y"


def test_a_smooth_by_a_factor_has_an_effect_for_each_level():
    chart = ab.gam("y ~ s(x, by = f) + f", DATA).chart("effects", terms="x")
    assert [line.legend for line in marks(chart.panels[0], Line)] == ["f = a", "f = b"]


def test_a_column_of_two_values_colours_the_fit():
    (panel,) = ab.lm("y ~ d + x", DATA).chart("fit").panels
    assert (panel.x.label, len(marks(panel, Line))) == ("x", 2)


def test_a_number_used_as_a_factor_has_levels_in_its_partial_residuals():
    assert len(ab.lm("y ~ factor(g)", DATA).chart("partial_residual").panels[0].x.ticks) == 20


def test_a_dwarfed_interval_is_written_out():
    (panel,) = ab.lm("y ~ I(1000 * x) + d", DATA | {"y": DATA["y"] + DATA["d"]}).chart("coefficients").panels
    (names,) = [points.names for points in marks(panel, Points)]
    assert list(names) == [0] and " to " in names[0]


def test_no_equation_of_a_system_shows_its_intercept():
    chart = ab.system({"a": "y ~ x", "b": "z ~ d"}, DATA).chart("coefficients")
    assert chart.panels[0].y.ticks == ["a_x", "b_d"]


def test_leverage_and_cooks_contours_count_absorbed_effects():
    fit = ab.lm("y ~ x | g", DATA | {"y": DATA["y"] + 40 * (np.arange(400) == 0)})
    assert marks(fit.chart("influence").panels[0], Rule)[-1].x == pytest.approx(2 * 21 / 400)
    contour = marks(fit.chart().panels[3], Line)[0]
    assert contour.y**2 * contour.x / (1 - contour.x) / 21 == pytest.approx(0.5)


def test_no_contours_are_drawn_where_they_are_not_cooks_distance():
    counts = np.where(np.arange(400) == X.argmin(), 60, DATA["count"])
    panel = ab.hurdle("count ~ x", DATA | {"count": counts}).chart().panels[3]
    assert not marks(panel, Line)
    assert marks(panel, Points)[-1].legend == "Cook's distance over 0.5"


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (lambda data: ab.lm("y ~ poly(x, 2)", data), 3 * (X - 5) ** 2 + NOISE),
        (lambda data: ab.quantile("y ~ x", data, tau=0.9), X + NOISE),
        (lambda data: ab.robust("y ~ x", data), X + NOISE + 30 * (X > 8)),
    ],
)
def test_the_smoother_of_a_right_model_follows_it(make, y):
    (panel,) = make(DATA | {"y": y}).chart("partial_residual").panels
    smoother, model = marks(panel, Line)
    assert np.abs(smoother.y - np.interp(smoother.x, model.x, model.y)).max() < 0.5


def test_an_unbounded_band_of_a_quantile_reaches_the_edge():
    path = ab.quantile("y ~ x", {"x": X[:15], "y": DATA["y"][:15]}, tau=[0.1, 0.5, 0.9])
    for panel in path.chart().panels:
        (band,) = marks(panel, Band)
        assert np.isfinite([band.lower, band.upper]).all()
    assert "unbounded" in path.chart().reading


def test_quantiles_that_end_together_are_named_apart_on_the_axis_of_their_predictor():
    path = ab.quantile("y ~ log(x)", {"x": X, "y": NOISE * np.log(10 / X)}, tau=[0.25, 0.5, 0.75])
    (panel,) = path.chart("fit").panels
    assert panel.x.log and np.diff(marks(panel, Labels)[0].y).min() > 0.2


def test_a_rootogram_names_the_counts_in_each_bar():
    ticks = ab.hurdle("count ~ x", DATA | {"count": 4 * DATA["count"]}).chart("rootogram").panels[0].x.ticks
    assert ticks[-0.5] == "0" and any("–" in text for text in ticks.values())


def test_the_smoother_of_a_resistant_line_ignores_its_outliers():
    fit = ab.line("y ~ x", DATA | {"y": DATA["y"] + 30 * (X < 0.8)})
    (smoother,) = marks(fit.chart("diagnostics").panels[0], Line)
    assert np.abs(smoother.y).max() < 3


@pytest.mark.parametrize(("size", "label"), [(1e8, "400,000,000"), (1e-8, "4e−8"), (1e20, "4e20")])
def test_each_tick_carries_its_own_size(size, label):
    figure = ab.lm("y ~ x", DATA | {"y": size * (X + NOISE / 10)}).plot("fit")
    figure.draw_without_rendering()
    axis = figure.axes[0].yaxis
    assert label in [text.get_text() for text in axis.get_ticklabels()]
    assert not axis.get_offset_text().get_text()
