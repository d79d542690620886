import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close

from abline.numerics.quantiles import quantiles


@given(
    st.integers(0, 10**6), st.integers(1, 9000), st.integers(1, 12), st.sampled_from([0, 1, 9]), st.booleans()
)
def test_quantiles_of_parts_are_those_of_the_whole(seed, size, count, digits, ordered):
    values = np.random.default_rng(seed).normal(size=size).round(digits)
    parts, shares = (
        np.array_split(np.sort(values) if ordered else values, count),
        [0, 0.001, 1 / 3, 0.5, 0.999, 1],
    )
    assert_close(
        quantiles(lambda task: map(task, parts), shares), np.quantile(values, shares), rtol=1e-12, atol=1e-14
    )
