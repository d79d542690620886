"""A family's entry in the contract suite."""

import abline as ab

DATA = "Puromycin"
ARGUMENTS = ["rate ~ Vm*conc/(K + conc)", "--start", "Vm=200,K=0.1"]  # of the command, before the file
REFUSES = {"anova", "vif"}


def fit(data):
    return ab.nls(ARGUMENTS[0], data, start={"Vm": 200, "K": 0.1})
