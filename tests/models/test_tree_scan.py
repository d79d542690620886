import numpy as np
import pytest
from support import assert_close, dataset

import abline as ab
from abline.numerics import cart_splits


@pytest.mark.parametrize("formula", ["inc ~ age + wc + lwg + k5", "factor(k5) ~ factor(k618) + age + inc"])
def test_the_scan_of_long_tables_grows_the_same_tree(formula, monkeypatch):
    data = dataset("Mroz")
    trees = []
    for long in (np.inf, 0):
        monkeypatch.setattr(cart_splits, "LONG", long)
        trees.append([ab.tree(formula, data, complexity, weights="age") for complexity in (0.001, None)])
    (sorted_full, sorted_pruned), (scanned_full, scanned_pruned) = trees
    assert len(sorted_full.leaves()) > 5
    assert_close(scanned_full.fitted, sorted_full.fitted)
    assert_close(scanned_pruned.path.cv_error, sorted_pruned.path.cv_error)
