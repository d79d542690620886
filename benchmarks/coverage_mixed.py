"""How often a generalised mixed model's 95% intervals cover, beside those from z."""

import sys
import warnings

import numpy as np

import abline as ab

# The family, the groups, their rows, and the standard deviations of their intercepts and slopes.
DESIGNS = [
    ("binomial", 6, 30, 1.0, 0.0),
    ("binomial", 12, 10, 1.0, 0.0),
    ("binomial", 40, 4, 1.5, 0.0),
    ("poisson", 6, 10, 0.7, 0.0),
    ("poisson", 12, 10, 0.3, 0.0),
    ("negative_binomial", 8, 10, 0.7, 0.0),
    ("gamma", 6, 5, 0.5, 0.0),
    ("binomial", 10, 30, 1.0, 0.7),
    ("poisson", 8, 20, 0.7, 0.3),
]


def response(random, family, eta):
    if family == "binomial":
        return random.logistic(size=len(eta)) < eta
    if family == "gamma":
        return np.exp(eta) * random.gamma(4, 0.25, len(eta))
    return random.poisson(np.exp(eta) * (1 if family == "poisson" else random.gamma(2, 0.5, len(eta))))


def covers(random, family, groups, rows, sd, slope):
    """For the intercept, a treatment of whole groups, and a predictor within them."""
    g, x = np.repeat(np.arange(groups), rows), random.normal(size=groups * rows)
    beta, t = np.array([0.0 if family == "binomial" else 1.0, 0.5, 0.4]), g % 2
    slopes, intercepts = random.normal(size=(2, groups))
    eta = beta[0] + beta[1] * t + (beta[2] + slope * slopes[g]) * x + sd * intercepts[g]
    data = {"y": response(random, family, eta), "x": x, "g": g, "t": t}
    tidy = ab.mixed(f"y ~ t + x + ({'x' if slope else 1} | g)", data, family=family).tidy()
    own = (tidy["conf_low"] < beta) & (beta < tidy["conf_high"])
    return own, abs(tidy["estimate"] - beta) < 1.96 * tidy["std_error"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ab.AblineWarning)
    random, runs = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 300
    for design in DESIGNS:
        own, by_z = np.mean([covers(random, *design) for _ in range(runs)], axis=0).round(3)
        print(design, own, "by z:", by_z, flush=True)
