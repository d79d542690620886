"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + log(income) + women + type", "--penalty", "0.5"]
REFUSES = {"vcov", "test", "interval", "anova", "with_vcov", "vif", "bootstrap", "sensitivity"}
REFUSES |= {"augment", "dfbetas"}


def fit(data):
    return ab.lasso(ARGUMENTS[0], data, penalty=0.5)
