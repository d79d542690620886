"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ income"]
REFUSES = {
    *("tidy", "vcov", "test", "anova", "vif", "with_vcov"),
    *("bootstrap", "augment", "dfbetas", "sensitivity"),
}


def fit(data):
    return ab.smooth(ARGUMENTS[0], data)
