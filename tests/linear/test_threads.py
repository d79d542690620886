"""A long table in memory is read on threads, which must change nothing."""

import multiprocessing
import os
import threading

import numpy as np
import pytest

import abline as ab
from abline.data.memory import COPY_UP_TO_CELLS
from abline.numerics.threads import map_threads

ROWS = COPY_UP_TO_CELLS // 2 + 1


@pytest.fixture
def data():
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    return {"y": 1 + 2 * x + noise, "x": x}


def test_the_fit_is_that_of_one_core_to_the_last_bit(data, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    threaded = ab.lm("y ~ x", data)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    plain = ab.lm("y ~ x", data)
    assert [*threaded.coef, *threaded.se] == [*plain.coef, *plain.se]


def test_the_first_faulty_row_is_named(data):
    data["x"][[200_000, 300_000, 900_000]] = np.inf
    with pytest.raises(ab.AblineError, match="row 200001"):
        ab.lm("y ~ x", data)


def test_a_change_in_place_is_noticed(data):
    fit = ab.lm("y ~ x", data)
    data["x"][700_000] += 1
    with pytest.raises(ab.AblineError, match="changed in place"):
        fit.with_vcov("HC1")


def test_the_users_function_stays_on_the_calling_thread(data):
    threads = set()

    def twice(x):
        threads.add(threading.get_ident())
        return 2 * x

    ab.lm("y ~ twice(x)", data, functions={"twice": twice})
    assert threads == {threading.get_ident()}


def test_a_task_on_a_thread_may_have_tasks_of_its_own(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    sums = map_threads(lambda k: sum(map_threads(abs, [-k, k], ROWS)), range(4), ROWS)
    assert sums == [0, 2, 4, 6]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_has_its_own_threads():
    map_threads(abs, [-1, -2], ROWS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(map_threads, (abs, [-1, -2], ROWS)).get(timeout=30) == [1, 2]
