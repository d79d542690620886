"""Mixed models beside lme4 and GPBoost. abline's times include its tests' degrees of freedom."""

from functools import partial

import gpboost
import numpy as np
import pandas as pd
from harness import best_time, r_time, report

import abline as ab


def growth_curves(groups=50_000, rows=10):
    random = np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), rows), random.normal(size=groups * rows)
    intercepts, slopes = np.array([[1.0, 0.0], [0.2, 0.5]]) @ random.normal(size=(2, groups))
    return pd.DataFrame(
        {"y": 1 + intercepts[g] + (2 + slopes[g]) * x + random.normal(size=len(g)), "x": x, "g": g}
    )


def ratings(rows=73_421, students=2972, lecturers=1128, departments=14):
    """The size and shape of lme4's InstEval: students mostly rate the lecturers of one department."""
    random = np.random.default_rng(0)
    s, popularity = random.integers(students, size=rows), random.lognormal(0, 0.9, lecturers)
    d = random.choice(lecturers, rows, p=popularity / popularity.sum())
    at_home = d - d % departments + s % departments
    d = np.where((random.random(rows) < 0.7) & (at_home < lecturers), at_home, d)
    frame = pd.DataFrame({"s": s, "d": d, "dept": d % departments, "service": random.integers(2, size=rows)})
    effects = sum(
        sd * random.normal(size=rows)[frame[by]] for by, sd in (("s", 0.33), ("d", 0.52), ("dept", 0.08))
    )
    return frame.assign(y=3.2 - 0.09 * frame.service + effects + 1.18 * random.normal(size=rows))


def logistic(groups=10_000, rows=10, columns=5):
    random = np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), rows), random.normal(size=(columns, groups * rows))
    eta = np.linspace(-0.5, 0.5, columns) @ x + random.normal(size=groups)[g]
    y = 1.0 * (random.logistic(size=len(g)) < eta)
    return pd.DataFrame({"y": y, "g": g} | {f"x{k + 1}": column for k, column in enumerate(x)})


def crossed(rows=200_000, first=10_000, second=5_000):
    random = np.random.default_rng(0)
    a, b, x = random.integers(first, size=rows), random.integers(second, size=rows), random.normal(size=rows)
    y = 1 + x + random.normal(size=first)[a] + 0.5 * random.normal(size=second)[b] + random.normal(size=rows)
    return pd.DataFrame({"y": y, "x1": x, "a": a, "b": b})


def gpboost_time(data, groups, likelihood):
    """With its default methods, which are iterative for crossed factors, and with standard errors."""
    x = np.column_stack([np.ones(len(data)), data.filter(regex="^x")])

    def fit():
        model = gpboost.GPModel(group_data=data[groups].to_numpy(), likelihood=likelihood)
        model.fit(y=data.y.to_numpy(), X=x)
        return model.get_coef(std_err=True)

    return best_time(fit)


def beside_gpboost():
    data, formula = logistic(), "y ~ x1 + x2 + x3 + x4 + x5 + (1 | g)"
    theirs = gpboost_time(data, ["g"], "bernoulli_logit")
    for method, points, target in (("Laplace", 1, 1), ("quadrature", None, 0.25)):
        ours = best_time(partial(ab.mixed, formula, data, family="binomial", quadrature=points))
        report(f"mixed, logistic, 10,000 groups of 10, {method}", ours, "GPBoost", theirs, target)
    data = crossed()
    ours = best_time(lambda: ab.mixed("y ~ x1 + (1 | a) + (1 | b)", data))
    theirs = gpboost_time(data, ["a", "b"], "gaussian")
    report("mixed, crossed, 10,000 × 5,000 levels", ours, "GPBoost", theirs, 0.5)


def compare(work, formula, data, target):
    ours = best_time(lambda: ab.mixed(formula, data))
    report(work, ours, "lmer", r_time(f"lmer({formula}, d)", data, "library(lme4)", runs=2), target)


if __name__ == "__main__":
    compare("mixed, 50,000 groups of 10 with a random slope", "y ~ x + (x | g)", growth_curves(), 5)
    compare("mixed, crossed, 73,421 rows", "y ~ service + (1 | s) + (1 | d) + (1 | dept)", ratings(), 1)
    beside_gpboost()
