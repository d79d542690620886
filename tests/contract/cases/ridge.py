"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + log(income) + type"]  # of the command, before the file
REFUSES = set()


def fit(data):
    return ab.ridge(ARGUMENTS[0], data)
