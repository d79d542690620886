"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ log(income)"]  # of the command, before the file
REFUSES = {"with_vcov", "augment", "dfbetas", "vif", "prediction_interval", "sensitivity"}


def fit(data):
    return ab.line(ARGUMENTS[0], data)
