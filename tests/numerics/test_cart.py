import itertools

import numpy as np
import pandas as pd
import pytest
from support import assert_close, dataset, reference

from abline.numerics import cart_splits
from abline.numerics.cart import Limits, grow
from abline.numerics.cart_pruning import pruning_path
from abline.numerics.cart_splits import Features

CASES = reference("exploring")["trees"]


def arrays(case):
    response, *names = case["formula"].replace("~", "+").replace(" ", "").split("+")
    data = dataset(case["data"]).dropna(subset=[response, *names])
    numeric = {name: pd.api.types.is_numeric_dtype(data[name]) for name in data}
    x = np.column_stack([data[n] if numeric[n] else pd.factorize(data[n], sort=True)[0] for n in names])
    levels = [0 if numeric[name] else data[name].nunique() for name in names]
    y = (data[[response]] if numeric[response] else pd.get_dummies(data[response])).to_numpy(float)
    weights = data[case["weights"]].to_numpy(float) if case["weights"] else np.ones(len(y))
    return x.astype(float), levels, y, weights


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_the_pruning_table_is_rparts(case):
    x, levels, y, weights = arrays(case)
    features, limits = Features.of(x, levels), Limits(complexity=case["complexity"])
    tree = grow(features, y, limits, weights)
    pruned = tree.at_complexity(case["complexity"])
    assert_close(pruned.value[pruned.leaves_of(x)], case["fitted"])
    path = pruning_path(tree, features, y, weights, limits, np.arange(len(y)) % 10)
    found = np.column_stack([path.complexity, path.leaves - 1, path.error, path.cv_error, path.std_error])
    want = np.array(case["table"])
    assert_close(found[:, :3], want[:, :3])
    # Among eight classes, one held-out row falls differently.
    slack = 1.001 / tree.risk[0] if y.shape[1] == 8 else 0.0
    assert_close(found[:, 3], want[:, 3], atol=slack)
    if not case["weights"]:  # rpart's standard error changes with the unit of the weights
        assert_close(found[:, 4], want[:, 4], atol=slack)


def subtrees(tree, node=0):
    """The risk and the leaves of every way to prune."""
    yield tree.risk[node], 1
    if (left := tree.left[node]) >= 0:
        for a, b in itertools.product(subtrees(tree, left), subtrees(tree, left + 1)):
            yield a[0] + b[0], a[1] + b[1]


@pytest.mark.parametrize("seed", range(5))
def test_pruning_finds_the_best_of_all_subtrees(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(200, 3))
    y = np.sign(x[:, :1] * x[:, 1:2]) + random.normal(size=(200, 1))
    tree = grow(Features.of(x, [0, 0, 0]), y, Limits(depth=4, complexity=0))
    risks, leaves = np.array(list(subtrees(tree))).T
    for complexity in (0.002, 0.01, 0.02, 0.04, 0.1):
        best = np.argmin(risks + complexity * tree.risk[0] * leaves)
        assert len(tree.at_complexity(complexity).splits) + 1 == leaves[best]


def test_batches_offsets_and_units_change_nothing(monkeypatch):
    x, levels, y, _ = arrays(CASES[3])
    whole = grow(Features.of(x, levels), y, Limits(complexity=0))
    monkeypatch.setattr(cart_splits, "BATCH", 1)
    moved = grow(Features.of(x, levels), 1e-20 * (y + 1e6), Limits(complexity=0))
    assert len(whole) > 20 and np.array_equal(whole.leaves_of(x), moved.leaves_of(x))


def test_many_levels_of_three_classes_are_divided_by_their_shares():
    codes = np.repeat(np.arange(30.0), 10)[:, None]
    y = np.eye(3)[codes[:, 0].astype(int) % 3]
    tree = grow(Features.of(codes, [30]), y, Limits())
    assert len(tree.splits) == 2 and np.array_equal(tree.value[tree.leaves_of(codes)], y)


def test_a_level_that_a_split_never_saw_goes_with_the_majority():
    codes = np.repeat([0.0, 2.0], [10, 30])[:, None]
    tree = grow(Features.of(codes, [3]), codes, Limits())
    assert tree.value[tree.leaves_of(np.array([[0.0], [1.0]])), 0].tolist() == [0, 2]
