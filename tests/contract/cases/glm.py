import abline as ab

DATA = "Mroz"
ARGUMENTS = ["lfp ~ k5 + age + wc + lwg"]
REFUSES = set()


def fit(data):
    return ab.glm(ARGUMENTS[0], data)
