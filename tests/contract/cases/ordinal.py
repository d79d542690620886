import abline as ab

DATA = "Mroz"
ARGUMENTS = ["pmin(k618, 3) ~ age + inc + wc"]
REFUSES = set()


def fit(data):
    return ab.ordinal(ARGUMENTS[0], data)
