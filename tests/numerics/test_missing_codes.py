import numpy as np
import pandas as pd
import pytest
from support import ROOT, dataset

import abline as ab
from abline.numerics.missing_codes import missing_codes

RANDOM = np.random.default_rng(0)
NORMAL, SCALE, AGES = RANDOM.normal(size=200), RANDOM.integers(1, 6, 200), RANDOM.integers(18, 86, 300)
INCOMES = RANDOM.lognormal(10, 1, 200)


@pytest.mark.parametrize(
    ("ordinary", "codes"),
    [
        (NORMAL, [-999]),
        (NORMAL, [-999, 9999]),
        (NORMAL, [-99.9] * 2),
        (INCOMES, [-99]),
        (INCOMES, [-1] * 5),
        (INCOMES, [9999999] * 2),
        (SCALE, [9] * 4),
        (SCALE, [-9] * 3 + [-8] * 3 + [-1] * 3),
        (SCALE, [98, 99]),
        (AGES, [99] * 25),
        (AGES, [999]),
        (SCALE % 2, [99]),
        (np.r_[AGES, 97, 98], [999]),
    ],
)
def test_codes_are_found(ordinary, codes):
    found = missing_codes(np.r_[ordinary, np.nan, codes])
    assert found.values == tuple(sorted(set(codes))) and found.rows == len(codes)
    assert (found.low, found.high) == (ordinary.min(), ordinary.max())


@pytest.mark.parametrize(
    "values",
    [
        np.arange(100),
        np.arange(1000),
        np.tile([-1, 1], 20),
        np.tile([-1, 0, 1], 20),
        np.tile([1, 3, 9], 20),
        np.tile([0, 3, 6, 9], 20),
        np.tile([99, 149, 199, 299, 999], 5),
        np.r_[AGES, 99],
        RANDOM.poisson(3, 500) - 1,
        np.r_[RANDOM.uniform(-900, 900, 100), -999],
        np.r_[RANDOM.uniform(100, 900, 100), 99],
        [-999, -999],
        [np.nan],
        [],
    ],
)
def test_true_values_are_left_alone(values):
    assert missing_codes(np.array(values, dtype=float)) is None


def test_no_example_table_has_a_code():
    for path in (ROOT / "examples/data").glob("*.csv"):
        for name, column in pd.read_csv(path).select_dtypes("number").items():
            assert missing_codes(column.to_numpy(float)) is None, (path.name, name)


@pytest.mark.parametrize("explore", [ab.describe, ab.cor, ab.pca, ab.outliers])
def test_summaries_warn_of_a_code(explore):
    data = dataset("airquality").fillna({"Ozone": -999.9}).astype("float32")
    with pytest.warns(ab.AblineWarning, match="Ozone is -999.9 in 37 rows, and otherwise between 1 and 168"):
        assert "Ozone is -999.9 in" in str(explore(data))
