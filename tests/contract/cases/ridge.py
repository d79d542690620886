"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + log(income) + type"]  # of the command, before the file
REFUSES = {"vcov", "test", "interval", "anova", "with_vcov", "vif", "bootstrap", "sensitivity"}


def fit(data):
    return ab.ridge(ARGUMENTS[0], data)
