import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from support import assert_close, dataset

import abline as ab
from abline.results.chart import Band, Labels, Line, Points

KINDS = ["diagnostics", "fit", "coefficients", "added_variable", "partial_residual", "effects", "influence"]
DAVIS = dataset("Davis")


def marks(chart, kind, panel=0):
    return [mark for mark in chart.panels[panel].marks if isinstance(mark, kind)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_draws_users_text_and_leaves_matplotlib_alone(kind):
    before = dict(mpl.rcParams)
    data = DAVIS.rename(columns={"height": r"$\frac{$"}).replace({"sex": {"F": "_$x^$"}})
    figure = ab.lm(r"weight ~ `$\frac{$` + sex", data).plot(kind)
    figure.savefig(io.BytesIO(), dpi=20)
    assert isinstance(figure, Figure) and figure.canvas.manager is None
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "coefficients"])
def test_by_splits_into_panels(kind):
    fit = ab.lm("weight ~ height", DAVIS)
    assert len(fit.chart(kind, by="sex").panels) == 2 * len(fit.chart(kind).panels)


def test_one_panel_goes_into_an_ax_and_several_do_not():
    fit, figure = ab.lm("weight ~ height", DAVIS), Figure()
    assert fit.plot("fit", ax=figure.add_subplot()) is figure
    with pytest.raises(ab.AblineError, match="4 panels"):
        fit.plot(ax=figure.add_subplot())


def test_the_band_is_the_confidence_interval():
    fit = ab.lm("weight ~ height * sex", DAVIS)
    band = marks(fit.chart("fit"), Band)[1]
    assert_close(band.upper, fit.interval({"height": band.x, "sex": "M"})["upper"])


def test_the_added_variable_plot_holds_both_sets_of_residuals():
    (points,) = marks(ab.lm("weight ~ height + sex", DAVIS).chart("added_variable"), Points)
    assert_close(
        [points.x, points.y], [ab.lm(f"{v} ~ sex", DAVIS).residuals for v in ("height", "weight")], atol=1e-10
    )


def test_the_partial_residual_plot_joins_the_terms_of_one_column():
    chart = ab.lm("dist ~ speed + I(speed^2)", dataset("cars")).chart("partial_residual")
    assert len(chart.panels) == 1 and len(marks(chart, Line)) == 2


def test_a_long_table_is_a_density_with_its_extreme_row_named():
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    y[123_456] = 30
    ax = ab.lm("y ~ x", {"y": y, "x": x}).plot().axes[0]
    assert "123457" in [text.get_text() for text in ax.texts]
    assert sum(len(drawn.get_offsets()) for drawn in ax.collections) < 5000


@pytest.mark.parametrize("kind", ["fit", "effects", "partial_residual"])
@pytest.mark.parametrize(
    ("unit", "step", "ticks"),
    [
        ("D", 25, ["2020", "2021", "2022"]),
        ("s", 86_400, ["2020-01-01", "2020-01-09", "2020-01-17", "2020-01-25", "2020-02-02"]),
    ],
)
def test_dates_are_labelled_as_dates(kind, unit, step, ticks):
    when = np.datetime64("2020-01-01", unit) + step * np.arange(40)
    fit = ab.lm("y ~ t", {"t": when, "y": np.sin(np.arange(40))})
    shown = fit.chart(kind).panels[0].x.ticks
    assert list(shown.values()) == ticks
    assert list(shown) == np.array(ticks, dtype=f"datetime64[{unit}]").astype(float).tolist()


def test_a_bad_level_is_refused_rather_than_leaving_out_the_band():
    with pytest.raises(ab.AblineError, match="level must be"):
        ab.lm("weight ~ height", DAVIS).plot("fit", level=95)


@pytest.mark.parametrize("kind", ["diagnostics", "added_variable", "partial_residual", "effects"])
def test_the_panels_of_by_have_the_same_axes(kind):
    first, second = np.reshape(ab.lm("weight ~ height", DAVIS).plot(kind, by="sex").axes, (2, -1))
    assert [(ax.get_xlim(), ax.get_ylim()) for ax in first] == [
        (ax.get_xlim(), ax.get_ylim()) for ax in second
    ]


@pytest.mark.parametrize("kind", ["fit", "effects", "partial_residual"])
def test_a_predictor_that_enters_by_its_logarithm_has_a_logarithmic_axis(kind):
    data = dataset("Prestige")
    assert ab.lm("prestige ~ log(income)", data).chart(kind).panels[0].x.log
    assert not ab.lm("prestige ~ log(income) + income", data).chart(kind).panels[0].x.log


def test_each_row_of_a_logit_has_its_own_point():
    chart = ab.glm("lfp ~ k5", dataset("Mroz"), family="binomial").chart("fit")
    (points,) = marks(chart, Points)
    assert len(set(zip(points.x, points.y, strict=True))) == 753
    assert chart.panels[0].y.label == "Probability that lfp is yes"


@pytest.mark.parametrize("kind", ["fit", "effects"])
def test_a_proportion_is_named_as_one(kind):
    data = {"dead": [1, 4, 9, 13], "n": [20] * 4, "dose": [1, 2, 3, 4]}
    fit = ab.glm("cbind(dead, n - dead) ~ dose", data, family="binomial")
    assert fit.chart(kind).panels[0].y.label == "Proportion of dead"


def test_counts_that_would_coincide_are_moved_a_little():
    data = dataset("Affairs")
    (points,) = marks(ab.lm("affairs ~ rating", data).chart("fit"), Points)
    assert len(set(points.x)) == len(data) and np.array_equal(np.rint(points.y), data["affairs"])


def test_only_unusual_rows_are_named_and_each_once():
    x = np.arange(40.0)
    data = {"x": x, "y": x + np.sin(x), "times": np.full(40, 3)}

    def names(**options):
        panels = ab.lm("y ~ x", data, **options).chart("diagnostics").panels
        return [[name for m in panel.marks for name in getattr(m, "names", {}).values()] for panel in panels]

    assert names() == [[]] * 4
    data["y"][5] += 20
    assert names() == names(frequency="times") == [["6"]] * 4


def test_numbers_in_titles_are_short():
    x = np.arange(30.0)
    chart = ab.lm("y ~ x + z", {"x": x, "y": np.sin(x), "z": np.sqrt(x), "g": x % 2 / 3}).chart("fit", by="g")
    assert (chart.title, chart.panels[1].title) == ("The data and the fit at z = 3.742", "g = 0.3333")


@pytest.mark.parametrize("kind", ["fit", "effects", "coefficients"])
def test_no_interval_is_claimed_where_none_is_drawn(kind):
    for verb, has_one in ((ab.lm, True), (ab.lasso, False)):
        chart = verb("mpg ~ wt + hp", dataset("mtcars")).chart(kind)
        assert ("95% interval" in chart.reading + chart.panels[0].x.label) == has_one


def test_an_infinite_coefficient_is_said_to_be():
    data = {"y": [0, 1, 0, 1, 1, 1], "g": list("aabbcc")}
    with pytest.warns(ab.AblineWarning):
        (words,) = marks(ab.glm("y ~ g", data, family="binomial").chart("coefficients"), Labels)
    assert (list(words.y), words.texts) == ([1], ["infinite →"])


def test_a_gam_has_no_panels_for_its_basis():
    chart = ab.gam("prestige ~ s(income) + education", dataset("Prestige")).chart("added_variable")
    assert [panel.x.label for panel in chart.panels] == ["education, given the others"]
