"""Every family keeps the identity of its rows, and outlives its file."""

import os
import pickle
import runpy
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import dataset

import abline as ab
from abline.data import stored
from abline.models.registry import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


@cache
def case_of(verb):
    case = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "cases" / f"{verb}.py")))
    data = dataset(case.DATA).drop(columns="Unnamed: 0", errors="ignore")
    case.data = data.set_axis(np.arange(len(data))[::-1] + 3).rename_axis("id")
    case.fitted = case.fit(case.data)
    return case


@pytest.fixture(params=FAMILIES)
def case(request):
    return case_of(request.param)


def test_tables_of_rows_have_the_index_of_their_data(case):
    new, found = case.data.iloc[4:9], 0
    for fit in (case.fitted, pickle.loads(pickle.dumps(case.fitted))):
        for member, data, arguments in (
            ("augment", case.data, ()),
            ("dfbetas", case.data, ()),
            ("model_matrix", case.data, ()),
            ("interval", case.data, ()),
            ("interval", new, (new,)),
            ("scores", new, (new,)),
        ):
            with suppress(ab.AblineError, AttributeError):  # not every family has every table
                index = getattr(fit, member)(*arguments).to_pandas().index
                assert index.unique().equals(data.index) and index.name == "id"
                found += 1
    assert found or case.fitted.verb == "tree"  # which has no table of rows


def test_positions_labels_and_masks_leave_out_the_same_rows(case):
    mask = np.isin(np.arange(len(case.data)), [2, 7])
    want = case.fitted.without([2, 7])
    for rows in (case.data.index[mask], mask, case.data.assign(mask=mask)["mask"]):
        got = case.fitted.without(rows)
        assert got.sample.specification.omit == (2, 7)
        assert got.to_json() == want.to_json()


def test_a_streamed_fit_outlives_its_file(case, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "SMALL_CELLS", 0)
    path = tmp_path / "d.parquet"
    case.data.to_parquet(path, index=False)
    fit = case.fit(path)
    assert not fit.sample.source.in_memory
    os.utime(path, (1, 1))
    assert fit.glance().keys() == case.fitted.glance().keys()
    assert fit.glance()["nobs"] == case.fitted.glance()["nobs"]
    assert fit.title in str(fit) and fit.to_json()
