import abline as ab

DATA = "Prestige"
ARGUMENTS = ["status: prestige ~ education + type; pay: log(income) ~ education + women"]
REFUSES = {"augment", "dfbetas"}


def fit(data):
    return ab.system(ARGUMENTS[0], data)
