import abline as ab

DATA = "bioChemists"
ARGUMENTS = ["art ~ fem + kid5 + ment", "--zero", "~ ment"]
REFUSES = set()


def fit(data):
    return ab.hurdle(ARGUMENTS[0], data, zero="~ ment")
