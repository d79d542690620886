"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ s(income) + education + type"]
REFUSES = {"vif"}


def fit(data):
    return ab.gam(ARGUMENTS[0], data)
