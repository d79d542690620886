"""The searches for Theil–Sen's and Siegel's slopes, against the quadratic definitions."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import assert_close

from abline.numerics import slope_search, slopes
from abline.numerics.inversions import earlier_larger, partners

SHAPES = {
    "normal": lambda r, n: (x := r.normal(size=n), x + r.normal(size=n)),
    "heavy tails": lambda r, n: (r.standard_cauchy(n), r.standard_cauchy(n)),
    "grid": lambda r, n: (r.integers(5, size=n), r.integers(4, size=n)),
    "tied x": lambda r, n: (np.arange(n) % 2, r.normal(size=n)),
    "duplicates": lambda r, n: r.normal(size=(2, 7))[:, np.arange(n) % 7],
    "collinear": lambda r, n: (x := 3.0 * r.permutation(n), x / 3 + 1),
    "nearly collinear": lambda r, n: (x := r.normal(size=n), 0.1 * x + 0.3),
    "two lines": lambda r, n: (x := np.arange(n), x * (1 + x % 2)),
    "flat": lambda r, n: (r.normal(size=n), np.full(n, 7.0)),
    "mostly flat": lambda r, n: (r.normal(size=n), r.random(n) < 0.2),
    "bent doses": lambda r, n: (x := np.arange(n) % 3, 50.0 * (x == 1) + r.normal(size=n)),
    "parabola": lambda r, n: (x := np.arange(n) - n // 2, x**2),
    "timestamps": lambda r, n: (1.7e9 + r.random(n), 1e12 + r.normal(size=n)),
    "odd units": lambda r, n: (1e-140 * r.normal(size=n), 1e140 * r.normal(size=n)),
    "wild outlier": lambda r, n: (r.normal(size=n), np.append(r.normal(size=n - 1), 1e300)),
    "wild x": lambda r, n: (np.append(r.normal(size=n - 1), 1e250), r.normal(size=n)),
}


@pytest.fixture(autouse=True, scope="module")
def always_search():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slopes, "DIRECT_UP_TO", 0)
        yield


def assert_as_defined(x, y):
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    each = [(y[x != a] - b) / (x[x != a] - a) for a, b in zip(x, y, strict=True)]
    every = np.sort(np.concatenate(each))[::2]
    ranks = [0, len(every) // 3, len(every) // 2, len(every) - 1]
    assert_close(slopes.ranked_slopes(x, y, ranks), every[ranks], rtol=2e-15)
    assert_close(slopes.median_slope(x, y), np.median(every), rtol=1e-14)
    assert_close(slopes.repeated_median_slope(x, y), np.median([np.median(s) for s in each]), rtol=1e-14)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [9, 60, 301])
def test_awkward_shapes(shape, size):
    assert_as_defined(*SHAPES[shape](np.random.default_rng(size), size))


@given(st.lists(st.tuples(st.integers(-6, 6), st.integers(-6, 6)), min_size=3, max_size=80))
def test_small_integers(points):
    assume(len({x for x, _ in points}) > 1)
    assert_as_defined(*zip(*points, strict=True))


@given(st.lists(st.tuples(*[st.floats(-1e6, 1e6, width=32)] * 2), min_size=3, max_size=60))
def test_any_floats(points):
    assume(len({x for x, _ in points}) > 1)
    assert_as_defined(*zip(*points, strict=True))


@pytest.mark.parametrize("shape", SHAPES)
def test_few_cuts_whatever_the_shape(shape, monkeypatch):
    cuts, order_at = [], slope_search.order_at
    monkeypatch.setattr(slope_search, "order_at", lambda *given: cuts.append(1) or order_at(*given))
    x, y = (np.asarray(v, dtype=float) for v in SHAPES[shape](np.random.default_rng(1), 6000))
    slopes.median_slope(x, y)
    slopes.repeated_median_slope(x, y)
    assert len(cuts) < 40


def test_partners_are_the_inversions():
    values = np.random.default_rng(0).permutation(200)
    larger = [sorted(v for v in values[:k] if v > values[k]) for k in range(200)]
    assert earlier_larger(values).tolist() == list(map(len, larger))
    want = larger[70] + sorted(v for v in values[71:] if v < values[70])
    assert (
        partners(values, earlier_larger(values), np.full(len(want), 70), np.arange(len(want))).tolist()
        == want
    )


def test_counts_beyond_the_widest_counters():
    size = 2**22 + 70
    assert np.array_equal(earlier_larger(np.arange(size)[::-1].copy()), np.arange(size))
