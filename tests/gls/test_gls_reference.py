"""Against nlme, on unbalanced data with shuffled rows, gaps in time and missing values."""

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

R = reference("gls")
DATA = dataset("grouped")


@pytest.mark.parametrize("name", [name for name, case in R.items() if isinstance(case, dict)])
def test_fit(name):
    want = R[name]
    fit = ab.gls(want["formula"], DATA, **want["options"])
    found = fit.glance()
    assert_close([fit.coef, fit.se], want["coefficients"], rtol=2e-5, atol=1e-6)
    assert_close(found["sigma"], want["sigma"], rtol=5e-5)
    assert_close([found[key] for key in ("loglik", "aic", "bic")], want["criteria"], rtol=1e-8)
    assert_close([found["rho"]] if "rho" in found else [], want["rho"], rtol=0, atol=1e-5)
    assert_close(
        np.sort(fit.error_parameters()["estimate"][len(want["rho"]) :]), want["variances"], rtol=5e-5
    )


def test_normalised_residuals():
    residuals = ab.gls("series ~ x", DATA, correlation="ar1").normalised_residuals
    assert_close(residuals[DATA.x.notna()][:8], R["normalised"], rtol=1e-5)


def test_anova_and_the_interval_of_rho():
    fit = ab.gls("series ~ x + a", DATA, correlation="ar1", group="g")
    assert_close(
        [fit.anova()[name] for name in ("df", "statistic", "p_value")], R["anova"], rtol=1e-4, atol=1e-14
    )
    table = fit.error_parameters()
    assert_close(
        [table[name] for name in ("conf_low", "estimate", "conf_high")], R["rho_interval"], rtol=0, atol=1e-4
    )


def test_likelihood_ratio_counts_the_correlation():
    larger = ab.gls("series ~ x + z", DATA, correlation="ar1", group="g", time="t")
    table = ab.anova(ab.gls("series ~ x", DATA), larger)
    assert table["df"][1] == 2
    assert_close([table["statistic"][1], table["p_value"][1]], R["ratio"], rtol=1e-6)


@pytest.mark.parametrize("variance", ["a", "power"])
def test_offsets_and_units_change_nothing(variance):
    options = {"correlation": "ar1", "group": "g", "time": "t", "variance": variance}
    plain = ab.gls("growth ~ u + x", DATA, **options)
    odd = DATA.assign(
        growth=DATA.growth * 1e-12, u=1.7e9 + 1000 * DATA.u, x=DATA.x * 1e15, t=1.7e9 + 86400 * DATA.t
    )
    fit = ab.gls(plain.formula, odd, **options)
    assert_close(fit.tidy()["statistic"][1:], plain.tidy()["statistic"][1:], rtol=1e-6)
    assert_close(fit.error_parameters()["estimate"], plain.error_parameters()["estimate"], rtol=1e-6)
    assert_close(fit.glance()["rho"] ** 86400, plain.glance()["rho"], rtol=1e-6)
