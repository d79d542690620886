import numpy as np
from support import assert_close, dataset

import abline as ab
from abline.results.chart import Line


def test_both_lines_are_drawn_along_the_endogenous_predictor():
    fit = ab.iv("Q ~ D + P | D + F + A", dataset("Kmenta"))
    (panel,) = fit.chart("fit").panels
    slopes = {mark.legend: np.polyfit(mark.x, mark.y, 1)[0] for mark in panel.marks if isinstance(mark, Line)}
    assert_close([slopes["2SLS"], slopes["OLS"]], [fit.coef["P"], fit.ols.coef["P"]])
