import abline as ab

DATA = "bioChemists"
ARGUMENTS = ["art ~ fem + kid5 + ment", "--family", "negative_binomial"]
REFUSES = set()


def fit(data):
    return ab.zero_inflated(ARGUMENTS[0], data, "negative_binomial")
