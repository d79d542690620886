"""Structural equation models beside lavaan, each with its standard errors and fit indices."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, r_time, report

import abline as ab

THREE = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"


def survey(rows, factors, items):
    random = np.random.default_rng(0)
    latent = random.normal(size=(rows, factors)) + 0.7 * random.normal(size=(rows, 1))
    values = np.repeat(latent, items, axis=1) * random.uniform(0.5, 1.5, factors * items)
    values += random.normal(size=values.shape)
    names = np.array([f"x{k + 1}" for k in range(factors * items)])
    model = "; ".join(f"f{k} =~ {' + '.join(own)}" for k, own in enumerate(names.reshape(factors, items)))
    return model, pd.DataFrame(values, columns=names)


def fit(model, data):
    return ab.sem(model, data).glance()


def main():
    school = pd.read_csv(Path(__file__).parent.parent / "examples/data/HolzingerSwineford1939.csv")
    for work, (model, data), target in (
        ("sem, Holzinger-Swineford", (THREE, school), 1),
        ("sem, 10 factors of 6 items", survey(5000, 10, 6), None),
    ):
        call = f'fitMeasures(sem("{model}", d))'
        theirs = r_time(call, data, "library(lavaan)", runs=5 if target else 2)
        report(work, best_time(partial(fit, model, data)), "lavaan", theirs, target)


if __name__ == "__main__":
    main()
