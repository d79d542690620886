"""A family's entry in the contract suite."""

import abline as ab

DATA = "sleepstudy"
ARGUMENTS = ["Reaction ~ Days", "--correlation", "ar1", "--group", "Subject", "--time", "Days"]
REFUSES = {"with_vcov"}  # without cluster=


def fit(data):
    return ab.gls(ARGUMENTS[0], data, correlation="ar1", group="Subject", time="Days")
