"""Every family's effects: their values against its own predictions, their errors against the bootstrap."""

from functools import cache

import numpy as np
import pytest
from contract.test_values import KINDS, fit_of, world
from support import assert_close

from abline.diagnose.plain_words import plain_words
from abline.models.model import Member

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")
ROWS, RESAMPLES = 180, 24


@cache
def fitted(kind):
    fit = fit_of(kind, world(ROWS))
    if Member.PREDICTIONS in fit.model.lacks or Member.SLOPES in fit.model.lacks:
        pytest.skip("it has no slopes")
    return fit, fit.slopes()["term"][0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_slope_is_that_of_the_average_prediction(kind):
    (fit, name), data = fitted(kind), world(ROWS)
    low, high = (fit.predict(data.assign(**{name: data[name] + h}), population=True) for h in (-1e-5, 1e-5))
    used = np.isfinite(fit.fitted).reshape(ROWS, -1)[:, 0]
    want = (high - low)[used].mean(axis=0) / 2e-5
    assert_close(fit.slopes(name)["estimate"], want, rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_standard_errors_are_near_the_bootstraps(kind):
    """With so few resamples, of a model that is a little wrong, this finds a wrong gradient and no less."""
    (fit, name), data, random = fitted(kind), world(ROWS), np.random.default_rng(0)
    if not np.isfinite(fit.estimates.se).any():
        assert np.isnan(fit.slopes()["std_error"]).all()
        return
    groups = data.groupby("g").indices

    def resampled():
        rows = [groups[k] for k in random.integers(len(groups), size=len(groups))]
        return data.iloc[np.concatenate(rows)].assign(g=np.repeat(np.arange(len(rows)), [*map(len, rows)]))

    draws = [fit_of(kind, resampled()).slopes(name)["estimate"] for _ in range(RESAMPLES)]
    clustered = fit
    if Member.SCORES not in fit.model.lacks and hasattr(fit, "working"):
        clustered = fit.with_vcov("HC0", cluster="g")
    ratio = clustered.slopes(name)["std_error"] / np.std(draws, axis=0, ddof=1)
    assert ((ratio > 0.55) & (ratio < 1.7)).all(), ratio


@pytest.mark.parametrize("kind", KINDS)
def test_a_mean_at_given_values_is_the_prediction_there(kind):
    fit, name = fitted(kind)
    at = dict.fromkeys(("x", "z", "w"), 0.3)
    at = {column: at[column] for column in at if column in fit.predictor.needs.columns}
    if set(at) != set(fit.predictor.targeting(population=True, new_row=False).needs.columns):
        pytest.skip("it averages over a factor")
    means = fit.means(name, at=at)
    table = (
        fit.interval({column: [0.3] for column in at}, population=True)
        if np.isfinite(means["std_error"]).all()
        else None
    )
    assert_close(means["estimate"], fit.predict({column: [0.3] for column in at}, population=True), rtol=1e-7)
    if table is not None:
        assert_close(means["conf_high"] - means["conf_low"], table["upper"] - table["lower"], rtol=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_every_predictor_is_in_the_words_and_the_plot(kind):
    fit, _ = fitted(kind)
    names, text = set(fit.slopes()["term"]), " ".join(plain_words(fit))
    assert all(
        f"in {name}, the model puts" in text or f"No one slope describes {name}" in text for name in names
    )
    assert {panel.x.label for panel in fit.chart("effects").panels} == names
