import json
import pickle

import numpy as np
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.numerics.gauss_transform import gauss_sums

METHODS = ["lowess", "kernel", "mode"]


def wave(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 6, rows)
    return {"x": x, "y": np.sin(x) + 0.3 * random.normal(size=rows)}


def kernels(at, x, bandwidth):
    squares = ((at[:, None] - x) / bandwidth) ** 2 / 2
    weights = np.exp(squares.min(axis=1, keepdims=True) - squares)
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("case", reference("smoothers")["lowess"], ids=lambda case: case["formula"])
def test_lowess_is_r_s(case):
    fit = ab.smooth(case["formula"], dataset(case["data"]), span=case["span"], iterations=case["iterations"])
    in_order = fit.predictor.curve(fit.predictor.x)
    assert_close(in_order[:: -(-len(in_order) // 25)], case["fitted"], rtol=1e-10)
    assert_close(np.sort(fit.fitted)[: len(in_order)], np.sort(in_order))


def test_lowess_continues_a_line_beyond_the_data():
    fit = ab.smooth("y ~ x", {"x": np.arange(20.0), "y": 3 - 2 * np.arange(20.0)})
    assert_close(fit.predict({"x": [-5, 2.5, 30, None]}), [13, -2, -57, np.nan])


@pytest.mark.parametrize("options", [{"iterations": 0, "delta": 0}, {"method": "kernel", "bandwidth": 0.7}])
def test_the_band_and_degrees_of_freedom_are_those_of_the_smoother_matrix(options):
    data, weights = wave(30), np.linspace(0.5, 3, 30)
    at = {"x": np.append(data["x"], [-1, 8])}
    rows = np.transpose(
        [ab.smooth("y ~ x", data | {"y": y}, weights=weights, **options).predict(at) for y in np.eye(30)]
    )
    fit = ab.smooth("y ~ x", data, weights=weights, **options)
    found, left = fit.glance(), (np.eye(30) - rows[:30]) ** 2 * weights[:, None] / weights
    assert_close([found["edf"], found["df_residual"]], [np.trace(rows), left.sum()])
    band = fit.interval(at)
    ratios = (band["upper"] - band["estimate"]) / found["sigma"] / np.sqrt(rows**2 @ (1 / weights))
    assert_close(ratios, np.full(32, ratios[0]))
    assert 2 < ratios[0] < 2.1


def test_the_robust_band_covers_a_line_under_heavy_tails():
    random, x, covered = np.random.default_rng(1), np.linspace(0, 1, 150), []
    for _ in range(60):
        band = ab.smooth("y ~ x", {"x": x, "y": x + random.standard_t(2, 150)}, delta=0.05).interval()
        covered.append(np.mean((band["lower"] < x) & (x < band["upper"])))
    assert 0.9 < np.mean(covered) < 0.985


def test_lowess_says_when_a_far_x_coarsens_the_curve():
    data = wave(200)
    data["x"][0] = 1e6
    with pytest.warns(ab.AblineWarning, match="One straight piece"):
        ab.smooth("y ~ x", data)


@pytest.mark.parametrize("bandwidth", [1e-4, 0.02, 1, 1e3])
@pytest.mark.filterwarnings("ignore:.*far outside the fitted rows")
def test_the_kernel_mean_is_exact_by_series_and_far_from_the_data(bandwidth):
    random = np.random.default_rng(2)
    x = np.append(random.standard_cauchy(1500), np.zeros(40)) + 1e6
    y, at = random.normal(size=len(x)), np.append(x[::3], 1e6 + np.linspace(-3000, 3000, 99))
    fit = ab.smooth("y ~ x", {"x": x, "y": y}, "kernel", bandwidth=bandwidth)
    assert_close(fit.predict({"x": at}), kernels(at, x, bandwidth) @ y, rtol=0, atol=1e-8)


def test_sums_that_leave_each_source_out():
    x = np.sort(np.append(np.random.default_rng(3).normal(size=800), [5.5, 90]))
    (sums,), nearest = gauss_sums(x, np.ones((1, len(x))), x, 0.3, others=True)
    squares = ((x[:, None] - x) / 0.3) ** 2 + np.diag(np.full(len(x), np.inf))
    assert_close(sums, np.exp((nearest[:, None] ** 2 - squares) / 2).sum(axis=1))


def test_the_bandwidth_minimises_the_leave_one_out_error():
    data = dataset("mcycle")
    x, y = data["times"].to_numpy(), data["accel"].to_numpy()

    def error(bandwidth):
        weights = kernels(x, x, bandwidth) * (1 - np.eye(len(x)))
        return np.square(y - weights @ y / weights.sum(axis=1)).sum()

    chosen = ab.smooth("accel ~ times", data, "kernel").glance()["bandwidth"]
    assert error(chosen) <= min(map(error, np.geomspace(0.4, 20, 200))) * (1 + 1e-5)


def test_the_mode_finds_both_branches_of_a_circle():
    random = np.random.default_rng(4)
    angle, noise = random.uniform(0, 2 * np.pi, 400), 0.05 * random.normal(size=(2, 400))
    fit = ab.smooth("y ~ x", {"x": np.cos(angle) + noise[0], "y": np.sin(angle) + noise[1]}, "mode")
    modes = fit.modes({"x": [-0.6, 0.0, None]})
    assert_close(np.sort(modes["estimate"]), [-1, -0.8, 0.8, 1], rtol=0, atol=0.06)
    assert_close(modes["share"].sum(), 2, rtol=0.01)
    assert_close(np.abs(fit.predict({"x": [-0.6, 0.0]})), [0.8, 1], rtol=0, atol=0.06)
    assert "more than one mode" in repr(fit)
    path = fit.chart().panels[0].marks[1]
    assert np.nanmin(np.hypot(path.x, path.y)) > 0.8


def test_the_mode_is_the_peak_of_the_kernel_density():
    data, at, heights = wave(300), np.array([1.0, 2.5, 5.0]), np.linspace(-2, 2, 4001)
    data["y"][:3] = 1e9, -1e12, 50
    density = kernels(at, data["x"], 0.3) @ np.exp(-(((data["y"][:, None] - heights) / 0.25) ** 2) / 2)
    fit = ab.smooth("y ~ x", data, "mode", bandwidth=0.3, y_bandwidth=0.25)
    assert_close(fit.predict({"x": at}), heights[density.argmax(axis=1)], rtol=0, atol=2e-3)
    assert_close(fit.modes({"x": at})["density"], density.max(axis=1) / 0.25 / np.sqrt(2 * np.pi), rtol=5e-3)


def test_one_hill_is_not_called_several():
    assert ab.smooth("y ~ x", wave(300), "mode").branching() < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_units_offsets_chunks_and_missing_rows_change_nothing(method, chunk_rows):
    data = wave(60)
    plain = ab.smooth("y ~ x", data, method)
    chunk_rows(16)
    moved = {"x": np.append(1e3 * data["x"] + 1.7e9, np.nan), "y": np.append(1e-6 * data["y"] + 1, 0)}
    fit = pickle.loads(pickle.dumps(ab.smooth("y ~ x", moved, method)))
    assert_close((fit.fitted - 1) * 1e6, np.append(plain.fitted, np.nan), rtol=0, atol=1e-6)
    assert "1 of 61 rows left out" in repr(fit)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_response_gives_a_level_curve(method):
    fit = ab.smooth("y ~ x", {"x": [1, 2, 2, 4, 7], "y": [0.1] * 5}, method)
    assert_close(fit.fitted, [0.1] * 5)
    assert "0.1" in repr(fit)
    assert fit.chart().panels
    assert not fit.check().concerns


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("prestige ~ income + women", {}, "one predictor"),
        ("prestige ~ type", {}, "type is a factor"),
        ("prestige ~ poly(income, 2)", {}, "2 columns"),
        ("prestige ~ I(0 * income)", {}, "no curve"),
        ("prestige ~ income", {"span": 1.5}, "at most 1"),
        ("prestige ~ income", {"bandwidth": 1}, "method='kernel'"),
        ("prestige ~ income", {"method": "kernel", "bandwidth": 0}, "positive"),
        ("prestige ~ income", {"method": "loess"}, "method must be"),
    ],
)
def test_bad_input_is_explained(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.smooth(formula, dataset("Prestige"), **options)


def test_quadratic_work_is_refused():
    with pytest.raises(ab.AblineError, match="Raise delta"):
        ab.smooth("y ~ x", wave(60_000), delta=0)


def test_check_finds_oversmoothing_and_its_calls_run():
    data = dataset("mcycle")
    fit = ab.smooth("accel ~ times", data)
    concerns = fit.check().concerns
    assert concerns[0].code == "nonlinearity"
    mended = [eval(concern.call, {"ab": ab, "data": data, "fit": fit}) for concern in concerns]  # noqa: S307
    assert mended[0].glance()["sigma"] < 0.7 * fit.glance()["sigma"]


def test_the_command():
    result = run("smooth", "dist ~ speed", data_path("cars"), "--span", "0.5", "--format", "json")
    found = json.loads(result.stdout)
    assert found["fit"]["span"] == 0.5
    assert [found["curve"][k]["x"] for k in (0, -1)] == [4, 25]


def test_check_names_an_outlier():
    data = wave(100)
    data["y"][7] = 9
    assert ab.smooth("y ~ x", data, span=0.3).check()["outlier"].rows == [7]


def test_the_plot_splits_into_panels():
    panels = ab.smooth("prestige ~ income", dataset("Prestige")).chart(by="type").panels
    assert [panel.title for panel in panels] == ["type = bc", "type = prof", "type = wc", "type missing"]
    assert sum(len(panel.marks[0].x) for panel in panels) == 102
