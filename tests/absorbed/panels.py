"""A small unbalanced panel, and the fit with dummies that an absorbed fit must equal."""

import warnings

import numpy as np
import pandas as pd

import abline as ab


def panel(workers=30, firms=7, years=6, seed=0):
    random = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(workers * years), years)
    rows = len(worker)
    firm = random.integers(firms, size=rows)
    effect = random.normal(size=workers)[worker] / 2 + random.normal(size=firms)[firm] / 3 + year / 10
    z, shock = random.normal(size=(2, rows))
    x, u = z + effect + shock, random.uniform(size=rows)
    data = pd.DataFrame({"worker": worker, "firm": [f"f{k}" for k in firm], "year": 2001 + year})
    data = data.assign(x=x, z=z, z2=shock / 2 + random.normal(size=rows), u=u, team=worker // 3)
    data = data.assign(g=random.choice(list("abc"), rows), w=random.uniform(0.5, 3, rows))
    data["y"] = x - u + effect + shock + random.normal(size=rows)
    data["n"] = random.poisson(random.gamma(3, np.exp(1 + 0.3 * x + effect) / 3))
    data["wins"] = random.binomial(9, 1 / (1 + np.exp(-0.4 * x - effect / 2)))
    data["positive"] = random.gamma(8, (4 + np.tanh(x + effect)) / 8)
    data["times"] = random.integers(1, 4, rows)
    return data[(year < 3) | (random.random(rows) < 0.8)].reset_index(drop=True)


def quietly(work, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        return work(*arguments, **options)


def both(verb, formula, effects, data, **options):
    """The absorbed fit, the fit with dummies, and where the first's coefficients are in the second."""
    dummies = " + ".join(":".join(f"factor({v})" for v in term.split(":")) for term in effects.split(" + "))
    response, right = formula.split("~")
    written = response + "~" + "|".join(f" {dummies} + {side}" for side in right.split("|"))
    absorbed, full = (
        quietly(verb, formula, data, absorb=effects, **options),
        quietly(verb, written, data, **options),
    )
    return absorbed, full, [list(full.coef.keys()).index(name) for name in absorbed.tidy()["term"]]
