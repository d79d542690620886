import abline as ab

DATA = "Affairs"
ARGUMENTS = ["affairs ~ age + yearsmarried + rating", "--left", "0"]
REFUSES = set()


def fit(data):
    return ab.censored(ARGUMENTS[0], data, left=0)
