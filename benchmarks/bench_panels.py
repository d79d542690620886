"""Absorbed workers, firms and years beside fixest. RSCRIPT must name an R that has it."""

import tracemalloc

import numpy as np
from harness import best_time, r_time, regression_data, report

import abline as ab

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 | worker + firm + year"
WORKERS, FIRMS, YEARS = 100_000, 4350, 10


def panel(local):
    """Workers move at random or, if `local`, 3% move each year to one of the 20 nearest firms."""
    random = np.random.default_rng(1)
    firms = random.integers(FIRMS, size=(WORKERS, YEARS))
    if local:
        steps = random.integers(1, 11, firms.shape) * random.choice([-1, 1], firms.shape)
        firms[:, 1:] = np.where(random.random(firms.shape) < 0.03, steps, 0)[:, 1:]
        firms = firms.cumsum(axis=1) % FIRMS
    data = regression_data(WORKERS * YEARS, 5)
    data["worker"], data["year"] = np.divmod(np.arange(len(data)), YEARS)
    data["firm"] = firms.ravel()
    for name in ("worker", "firm", "year"):
        effects = random.normal(size=data[name].max() + 1)[data[name]]
        data["x1"] += effects / 2
        data["y"] += effects
    return data


def main():
    for name, local, target in (("random moves", False, 1.5), ("local moves", True, 6)):
        data = panel(local)
        ours = best_time(lambda data=data: ab.lm(FORMULA, data, vcov="HC1", cluster="worker"))
        call = f"feols({FORMULA}, d, cluster = ~worker, notes = FALSE)"
        theirs = r_time(call, data, "library(fixest); setFixest_nthreads(2)", runs=1 if local else 3)
        report(f"Three effects, {name}, HC1 by worker", ours, "fixest", theirs, target)
        default = best_time(lambda data=data: ab.lm(FORMULA, data, cluster="worker"))
        report(f"Three effects, {name}, default clustering", default, "with HC1", ours, 0.5)
    tracemalloc.start()
    ab.lm(FORMULA, data, cluster="worker")
    times = tracemalloc.get_traced_memory()[1] / data.memory_usage().sum()
    print(f"Peak of NumPy's memory: {times:.1f} times the model's columns")


if __name__ == "__main__":
    main()
