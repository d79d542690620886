"""Structural equation models beside lavaan, each with its standard errors and fit indices."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, r_time, report

import abline as ab

THREE = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"


def survey(rows, factors, items, share_missing=0.0):
    random = np.random.default_rng(0)
    latent = random.normal(size=(rows, factors)) + 0.7 * random.normal(size=(rows, 1))
    values = np.repeat(latent, items, axis=1) * random.uniform(0.5, 1.5, factors * items)
    values += random.normal(size=values.shape)
    values[random.random(values.shape) < share_missing] = np.nan
    names = np.array([f"x{k + 1}" for k in range(factors * items)])
    model = "; ".join(f"f{k} =~ {' + '.join(own)}" for k, own in enumerate(names.reshape(factors, items)))
    return model, pd.DataFrame(values, columns=names)


def fit(model, data, missing):
    return ab.sem(model, data, missing=missing).glance()


def main():
    school = pd.read_csv(Path(__file__).parent.parent / "examples/data/HolzingerSwineford1939.csv")
    for work, (model, data), missing, target in (
        ("sem, Holzinger-Swineford", (THREE, school), "listwise", 1),
        ("sem, 10 factors of 6 items", survey(5000, 10, 6), "listwise", None),
        ("sem, FIML, 2,000 x 20 with 10% missing", survey(2000, 4, 5, 0.1), "ml", None),
    ):
        call = f'fitMeasures(sem("{model}", d, missing = "{missing}"))'
        theirs = r_time(call, data, "library(lavaan)", runs=5 if target else 2)
        report(work, best_time(partial(fit, model, data, missing)), "lavaan", theirs, target)


if __name__ == "__main__":
    main()
