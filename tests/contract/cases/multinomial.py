import abline as ab

DATA = "Womenlf"
ARGUMENTS = ["partic ~ hincome + children"]
REFUSES = set()


def fit(data):
    return ab.multinomial(ARGUMENTS[0], data)
