"""Every number against lavaan's."""

from functools import cache

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

R = reference("sem")
pytestmark = pytest.mark.filterwarnings("ignore:The estimated")
every_case = pytest.mark.parametrize("name", R)


@cache
def fitted(name):
    return ab.sem(R[name]["model"], dataset(R[name]["data"]), **(R[name]["options"] or {}))


@every_case
def test_parameters(name):
    fit, want = fitted(name), R[name]
    table, standard = fit.parameters(), fit.standardized()
    terms = table["term"].tolist()
    # lavaan also lists the latent variables' intercepts, which are zero.
    theirs = [
        k for k, term in enumerate(want["term"]) if term in terms or term[:-2] not in fit.structure.latent
    ]
    assert sorted(terms) == sorted(want["term"][k] for k in theirs)
    ours = [terms.index(want["term"][k]) for k in theirs]
    for got, column in (
        (table["estimate"], "estimate"),
        (table["std_error"], "std_error"),
        (standard["estimate"], "standardized"),
        (standard["std_error"], "standardized_se"),
    ):
        assert_close(got[ours], np.array(want[column], dtype=float)[theirs], rtol=2e-4, atol=2e-6)


@every_case
def test_fit_indices(name):
    found, want = fitted(name).glance(), R[name]["glance"]
    assert_close([found[key] for key in want], list(want.values()), rtol=1e-5, atol=1e-6)


@every_case
def test_modification_indices(name):
    found, want = fitted(name).modification_indices(), R[name]["modifications"]
    rows = [found["term"].tolist().index(term) for term in want["term"]]
    assert_close(found["mi"][rows], want["mi"], rtol=1e-3, atol=1e-6)
    assert_close(found["epc"][rows], want["epc"], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in R if R[name]["scores"]])
def test_factor_scores(name):
    assert_close(fitted(name).scores().to_polars()[:6], R[name]["scores"], rtol=1e-3, atol=1e-4)
