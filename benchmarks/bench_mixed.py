"""Mixed models beside lme4. abline's times include Satterthwaite's degrees of freedom; lmer's do not."""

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


def compare(work, formula, data, target):
    ours = best_time(lambda: ab.mixed(formula, data))
    report(work, ours, "lmer", r_time(f"lmer({formula}, d)", data, "library(lme4)", runs=2), target)


if __name__ == "__main__":
    compare("mixed, 50,000 groups of 10 with a random slope", "y ~ x + (x | g)", growth_curves(), 5)
    compare("mixed, crossed, 73,421 rows", "y ~ service + (1 | s) + (1 | d) + (1 | dept)", ratings(), 1)
