import abline as ab

DATA = "Prestige"
ARGUMENTS = ["prestige ~ education + women | type + women"]
REFUSES = set()


def fit(data):
    return ab.iv(ARGUMENTS[0], data)
