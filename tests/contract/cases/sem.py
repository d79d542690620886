"""A family's entry in the contract suite."""

import abline as ab

DATA = "HolzingerSwineford1939"
ARGUMENTS = ["visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"]
REFUSES = {
    "residuals",
    "predict",
    "interval",
    "anova",
    "with_vcov",
    "augment",
    "dfbetas",
    "vif",
    "sensitivity",
}


def fit(data):
    return ab.sem(ARGUMENTS[0], data)
