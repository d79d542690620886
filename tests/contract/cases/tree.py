"""A family's entry in the contract suite."""

import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + income + type"]
REFUSES = {
    *("tidy", "vcov", "test", "anova", "vif", "with_vcov", "interval", "prediction_interval"),
    *("bootstrap", "augment", "dfbetas", "sensitivity"),
}


def fit(data):
    return ab.tree(ARGUMENTS[0], data)
