"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + women + type"]
REFUSES = {"augment", "dfbetas", "vif", "prediction_interval", "sensitivity"}


def fit(data):
    return ab.orthogonal(ARGUMENTS[0], data)
