"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + log(income) + type", "--tau", "0.37"]  # of the command, before the file
REFUSES = {"dfbetas", "sensitivity", "prediction_interval"}


def fit(data):
    return ab.quantile(ARGUMENTS[0], data, tau=0.37)
