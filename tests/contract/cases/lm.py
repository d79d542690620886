"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + log(income) + type"]  # of the command, before the file
REFUSES = set()  # the members that raise an AblineError that says why


def fit(data):
    return ab.lm(ARGUMENTS[0], data)
