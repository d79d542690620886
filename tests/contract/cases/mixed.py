"""A family's entry in the contract suite."""

import abline as ab

DATA = "sleepstudy"
ARGUMENTS = ["Reaction ~ Days + (Days | Subject)"]
REFUSES = {"with_vcov"}  # without cluster=


def fit(data):
    return ab.mixed(ARGUMENTS[0], data)
