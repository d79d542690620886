"""Tables whose truth is known: a user's first fit, its fault, and the average effect of x."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats
from scipy.special import expit

import abline as ab


class World(NamedTuple):
    columns: dict
    start: str
    causes: tuple = ()
    effect: float = 0.0
    bad_rows: int = 0


LM = "ab.lm('y ~ x + z', data)"
LOGIT = "ab.glm('y ~ x + z', data)"
POISSON = "ab.glm('y ~ x + z', data, family='poisson')"


def units(r, count, size):
    return r.permutation(np.repeat(np.arange(count), size))


def series(r, n, rho):
    return signal.lfilter([1], [1, -rho], r.normal(size=n + 50))[50:]


def shuffled(r, columns):
    order = r.permutation(len(columns["y"]))
    return {name: np.asarray(values)[order] for name, values in columns.items()}


def numbered_villages(r):
    g, z = r.integers(0, 25, 500), r.normal(size=500)
    y = z + 0.6 * r.normal(size=25)[g] + r.normal(size=500)
    return World(
        {"y": y, "x": (g % 2) * 1.0, "z": z, "village": (101 + r.permutation(25))[g]}, LM, ("grouping",)
    )


def twins(r):
    g, (x, z) = units(r, 150, 2), r.normal(size=(2, 150))
    y = 0.3 * x[g] + 1.2 * r.normal(size=150)[g] + r.normal(size=300)
    return World({"y": y, "x": x[g], "z": z[g], "family": [f"f{k}" for k in g]}, LM, ("grouping",), 0.3)


def three_species(r):
    g, z = units(r, 3, 60), r.normal(size=180)
    x = 2 * g + r.normal(size=180)
    return World(
        {"y": 0.6 * x - 3 * g + r.normal(size=180), "x": x, "z": z, "kind": np.array(list("pqr"))[g]},
        LM,
        ("grouping",),
        0.6,
    )


def classes_in_schools(r):
    room, z = units(r, 120, 6), r.normal(size=720)
    school = room // 4
    y = z + r.normal(size=30)[school] + 0.5 * r.normal(size=120)[room] + r.normal(size=720)
    columns = {
        "y": y,
        "x": r.normal(size=30)[school],
        "z": z,
        "room": [f"r{k}" for k in room],
        "school": [f"s{k}" for k in school],
    }
    return World(columns, "ab.lm('y ~ x + z', data, cluster='room')", ("grouping",))


def counts_in_wards(r):
    g, z = units(r, 30, 12), r.normal(size=360)
    y = r.poisson(np.exp(1 + 0.3 * z + 0.5 * r.normal(size=30)[g]))
    return World(
        {"y": y, "x": r.normal(size=30)[g], "z": z, "ward": [f"w{k}" for k in g]}, POISSON, ("grouping",)
    )


def drifting_walks(r):
    y, x = (0.4 + r.normal(size=(2, 120))).cumsum(1)
    columns = {"y": y, "x": x, "when": pd.date_range("2001-01-01", periods=120, freq="MS")}
    return World(shuffled(r, columns), "ab.lm('y ~ x', data)", ("non_stationary",))


def related_walks(r):
    x, e = r.normal(size=(2, 150)).cumsum(1)
    return World({"y": 0.7 * x + e, "x": x}, "ab.lm('y ~ x', data)", ("non_stationary",), 0.7)


def shuffled_series(r):
    x = series(r, 200, 0.5)
    columns = {"y": 0.5 * x + series(r, 200, 0.6), "x": x, "Day": np.arange(200)}
    return World(shuffled(r, columns), "ab.lm('y ~ x', data)", ("autocorrelation",), 0.5)


def yes_or_no_by_least_squares(r):
    x, z = r.normal(size=(2, 400))
    p = expit(x + z - 0.5)
    return World({"y": r.binomial(1, p), "x": x, "z": z}, LM, ("response",), np.mean(p * (1 - p)))


def a_ceiling(r):
    x, z = r.normal(size=(2, 300))
    index = 92 + 6 * x + 4 * z
    y = np.minimum(index + r.normal(0, 6, 300), 100).round(1)
    return World({"y": y, "x": x, "z": z}, LM, ("response",), 6 * stats.norm.cdf((100 - index) / 6).mean())


def shares(r):
    x, z = r.normal(size=(2, 300))
    mean = expit(1.2 * x + 0.8 * z)
    return World(
        {"y": r.beta(8 * mean, 8 * (1 - mean)), "x": x, "z": z},
        LM,
        ("response",),
        1.2 * np.mean(mean * (1 - mean)),
    )


def zeros_among_spread_counts(r):
    x, z = r.normal(size=(2, 600))
    mean = np.exp(2 + 0.3 * x + 0.2 * z)
    y = r.negative_binomial(4, 4 / (4 + mean)) * (r.random(600) < 0.7)
    return World({"y": y, "x": x, "z": z}, POISSON, ("excess_zeros",), 0.21 * mean.mean())


def populations(r):
    x, z = r.normal(size=(2, 150))
    people = np.exp(9 - 0.5 * x + r.normal(size=150)).round()
    y = r.poisson(people * 0.001 * r.gamma(10, 0.1, 150) * np.exp(0.2 * z))
    return World({"y": y, "x": x, "z": z, "people": people}, POISSON, ("exposure",))


def a_code_in_the_response(r):
    x, z = r.normal(size=(2, 250))
    y = np.where(np.arange(250) % 40 == 7, 9999, 20 + x + z + r.normal(size=250)).round(1)
    return World({"y": y, "x": x, "z": z}, LM, ("missing_code",), 1.0, 7)


def a_part_entered_twice(r):
    rows = np.append(np.arange(150), np.arange(60))
    x, z, e = r.normal(size=(3, 150))[:, rows]
    return World({"y": x + e, "x": x, "z": z}, LM, ("duplicates",), 1.0, 60)


def the_last_pair_of_many(r):
    columns = {f"v{k}": r.normal(size=400) for k in range(13)} | {
        "x": r.normal(size=400),
        "z": r.normal(1, 1, 400),
    }
    y = 0.6 * columns["x"] * columns["z"] + r.normal(size=400)
    start = f"ab.lm('y ~ {' + '.join(columns)}', data)"
    return World(columns | {"y": y}, start, ("nonlinearity",), 0.6 * columns["z"].mean())


def a_category_as_numbers(r):
    z, x = r.integers(1, 7, 300), r.normal(size=300)
    y = x + np.array([0, 2, -1, 3, 0, 2.5])[z - 1] + r.normal(size=300)
    return World({"y": y, "x": x, "z": z}, LM, ("nonlinearity",), 1.0)


FAULTY = [
    numbered_villages, twins, three_species, classes_in_schools, counts_in_wards, drifting_walks,
    related_walks,
    shuffled_series, yes_or_no_by_least_squares, a_ceiling, shares, zeros_among_spread_counts, populations,
    a_code_in_the_response, a_part_entered_twice, the_last_pair_of_many, a_category_as_numbers,
]  # fmt: skip


def unused_measurements(r):
    """Whole numbers that act smoothly, and bands that were cut from the response, are no groups."""
    x, z = r.normal(size=(2, 400))
    age = r.integers(20, 65, 400)
    y = x + 0.05 * age + r.normal(size=400)
    bands = [f"b{k}" for k in np.digitize(y + 0.5 * r.normal(size=400), np.arange(-1, 6, 0.7))]
    return World({"y": y, "x": x, "z": z, "age": age, "band": bands, "mark": y.round()}, LM)


def a_sound_mixed_model(r):
    g, (x, z) = units(r, 25, 8), r.normal(size=(2, 200))
    y = x + r.normal(size=25)[g] + r.normal(size=200)
    return World({"y": y, "x": x, "z": z, "g": [f"g{k}" for k in g]}, "ab.mixed('y ~ x + z + (1 | g)', data)")


def a_series_allowed_for(r):
    x = series(r, 300, 0.6)
    return World(
        {"y": x + series(r, 300, 0.6), "x": x, "week": np.arange(300)}, "ab.lm('y ~ x', data, vcov='HAC')"
    )


def series_that_wander_together(r):
    x = r.normal(size=200).cumsum()
    return World(
        {"y": 2 * x + r.normal(size=200), "x": x, "year": 1800 + np.arange(200)}, "ab.lm('y ~ x', data)"
    )


def a_cost_of_the_counts(r):
    x, z = r.normal(size=(2, 300))
    y = r.poisson(np.exp(2.5 + 0.3 * x))
    return World({"y": y, "x": x, "z": z, "cost": (y + 1) * r.lognormal(3, 0.3, 300)}, POISSON)


def a_plain_logit(r):
    x, z = r.integers(0, 2, 500), r.integers(1, 6, 500)
    return World({"y": r.binomial(1, expit(x + 0.3 * z - 1.5)), "x": x, "z": z}, LOGIT)


def spread_counts(r):
    x, z = r.normal(size=(2, 250))
    mean = np.exp(1 + 0.5 * x)
    y = r.negative_binomial(1, 1 / (1 + mean))
    return World({"y": y, "x": x, "z": z}, "ab.glm('y ~ x + z', data, family='negative_binomial')")


def a_precise_instrument(r):
    x, z = np.repeat(np.arange(1.0, 16), 4), r.normal(20, 2, 60)
    return World({"y": (3 * x + 0.2 * z + r.normal(0, 0.3, 60)).round(2), "x": x, "z": z}, LM)


def a_panel_allowed_for(r):
    g, year = np.repeat(np.arange(40), 8), np.tile(np.arange(2001, 2009), 40)
    x, e = (np.concatenate([series(r, 8, 0.6) for _ in range(40)]) for _ in range(2))
    columns = {"y": x + r.normal(size=40)[g] + e, "x": x, "firm": [f"f{k}" for k in g], "year": year}
    return World(columns, "ab.lm('y ~ x | firm + year', data, cluster='firm')")


def uneven_spread_allowed_for(r):
    x, z = r.normal(size=(2, 300))
    return World(
        {"y": x + np.exp(0.5 * x) * r.normal(size=300), "x": x, "z": z},
        "ab.lm('y ~ x + z', data, vcov='HC3')",
    )


SOUND = [
    unused_measurements, a_sound_mixed_model, a_series_allowed_for, series_that_wander_together,
    a_cost_of_the_counts, a_plain_logit, spread_counts, a_precise_instrument, a_panel_allowed_for,
    uneven_spread_allowed_for,
]  # fmt: skip


def begin(make, seed):
    world = make(np.random.default_rng(seed))
    data = pd.DataFrame(world.columns)
    return world, data, eval(world.start, {"ab": ab, "data": data})  # noqa: S307
