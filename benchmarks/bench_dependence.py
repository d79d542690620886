"""Resistant slopes against R's robslopes, and Kendall's tau against pcaPP. Name some to run only those."""

import sys

from harness import best_time, r_time, regression_data, report

import abline as ab


def slope(method, peer, target):
    data = regression_data(1_000_000, 1)
    theirs = r_time(f"robslopes::{peer}(d$x1, d$y, verbose = FALSE)", data, "library(robslopes)", runs=2)
    work = f"{method}, 1,000,000 points"
    report(work, best_time(lambda: ab.line("y ~ x1", data, method).coef), "robslopes", theirs, target)
    # The peer gives no intervals.
    with_intervals = best_time(lambda: ab.line("y ~ x1", data, method).tidy(), runs=1)
    report(f"{work}, with intervals", with_intervals, "robslopes without", theirs)


def kendall():
    data = regression_data(50_000, 19)
    ours = best_time(lambda: ab.cor(data, method="kendall").p)
    report("Kendall matrix, 50,000 x 20", ours, "pcaPP", r_time("cor.fk(d)", data, "library(pcaPP)"), 3)


WORK = {
    "theil_sen": lambda: slope("theil_sen", "TheilSen", 4),
    "siegel": lambda: slope("siegel", "RepeatedMedian", 2),
    "kendall": kendall,
}
for name in sys.argv[1:] or WORK:
    WORK[name]()
