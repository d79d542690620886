"""HC1 by cluster counts the absorbed effects as fixest does."""

import numpy as np
import pytest
from absorbed.panels import quietly
from support import assert_close, dataset, reference

import abline as ab

GUNS = dataset("Guns").assign(region=lambda guns: guns.state.str[0])
RAGGED = GUNS[np.where(GUNS.state == "Ohio", GUNS.year == 1990, (GUNS.index + 1) % 7 != 0)]
RATES = "log(violent) ~ law + income"
CASES = {
    "nested": (ab.lm, f"{RATES} | state + year", GUNS, {"cluster": "state"}),
    "crossed": (ab.lm, f"{RATES} | state", GUNS, {"cluster": "year"}),
    "ragged": (ab.lm, f"{RATES} | state + year", RAGGED, {"cluster": "region", "weights": "population"}),
    "instrumented": (
        ab.iv,
        "log(violent) ~ prisoners | density",
        GUNS,
        {"cluster": "state", "absorb": "state + year"},
    ),
    "poisson": (
        ab.glm,
        "round(violent) ~ law + income | state + year",
        GUNS,
        {"cluster": "state", "family": "poisson"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_clustered_errors(name):
    (verb, formula, data, options), expected = CASES[name], reference("panels")[name]
    fit = quietly(verb, formula, data, vcov="HC1", **options)
    assert_close([fit.coef, fit.se], [expected["coef"], expected["se"]], rtol=1e-5)
    assert fit.glance()["nobs"] == expected["nobs"]
