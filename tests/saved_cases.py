"""A fit of every kind that can be saved. A new family, or a new kind of predictor, gets a line."""

from functools import cache

import numpy as np
import pandas as pd

import abline as ab


@cache
def table(rows=144, seed=0):
    random = np.random.default_rng(seed)
    x, z, noise = random.uniform(-1, 1, (3, rows))
    g, h = np.arange(rows) % 12, random.integers(5, size=rows)
    eta = 0.8 * x + 0.5 * z + 0.5 * random.normal(size=12)[g] + 0.4 * random.normal(size=5)[h]
    y = 2 + eta + x * random.normal(size=12)[g] / 2 + random.normal(size=rows) * (0.4 + x * x) + noise
    days = pd.to_timedelta(random.uniform(0, 400, rows).round(2), "D")
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "w": x + z / 2 + noise / 2,
            "g": [f"g{k}" for k in g],
            "h": h,
            "f": random.choice(["a", "b", "ç"], rows),
            "t": np.arange(rows) // 12,
            "y": y,
            "v": eta + random.normal(size=rows),
            "yes": y > 2,
            "amount": random.gamma(3, np.exp(eta)),
            "count": random.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
            "score": np.digitize(y, [1, 2, 3]),
            "weight": random.uniform(0.5, 2, rows),
            "when": (pd.Timestamp("2021-01-01") + days).tz_localize("UTC").tz_convert("Europe/Paris"),
        }
    )


def _pooled(formula, data):
    holed = data[["y", "x", "z"]].assign(x=data.x.where(np.arange(len(data)) % 7 > 0))
    return ab.impute(holed, m=3).fit(ab.lm, formula)


NEW = {
    "x": [-0.5, 0.7],
    "z": [0.2, -0.3],
    "w": [-0.1, 0.9],
    "v": [0.4, 1.1],
    "g": ["g1", "g7"],
    "h": [0, 3],
    "f": ["b", "ç"],
    "t": [2, 9],
    "yes": [True, False],
    "amount": [1.5, 6.0],
    "weight": [0.8, 1.6],
    "when": ["2021-03-28 12:00", "2021-11-02 23:30"],
}
FUNCTIONS = {"cube": lambda x: x**3}
START = {"a": 1, "b": 1}
CASES = {
    "lm": ("lm", "y ~ ns(x, df = 3) + poly(z, 2) + f * scale(w)", {"contrasts": {"f": "sum"}}),
    "lm_learned": (
        "lm",
        "y ~ bs(x, df = 4) + cut(z, quantile(z), include.lowest = TRUE) + I(v - median(v))"
        " + poly(w, t, degree = 2) + poly(amount, 2, raw = TRUE)",
        {},
    ),
    "lm_labels": ("lm", "v ~ interaction(f, yes) + factor(h) + I(g == 'g1') + I(pi * x) + offset(z)", {}),
    "lm_times": ("lm", "y ~ when + months(when)", {}),
    "lm_log": ("lm", "log(amount) ~ x + log(weight)", {"weights": "weight", "vcov": "HC3"}),
    "lm_aliased": ("lm", "y ~ x + z + I(x + z)", {}),
    "lm_far_origin": ("lm", "y ~ poly(I(t + 2000), 5, raw = TRUE)", {}),
    "lm_clustered": ("lm", "y ~ x + f", {"cluster": "g"}),
    "lm_small_clusters": ("lm", "y ~ x + z + f", {"cluster": "when"}),
    "lm_two_clusters": ("lm", "y ~ x", {"cluster": ["g", "t"]}),
    "lm_hac": ("lm", "y ~ x + z", {"vcov": "HAC"}),
    "lm_functions": ("lm", "y ~ cube(x)", {"functions": FUNCTIONS}),
    "lm_absorbed": ("lm", "y ~ x + z | g + h:f", {}),
    "lm_panel": ("lm", "y ~ x + z | g + h", {"cluster": "g"}),
    "glm": ("glm", "yes ~ x + f", {"link": "probit"}),
    "glm_negative_binomial": ("glm", "count ~ x + offset(z)", {"family": "negative_binomial"}),
    "glm_separated": ("glm", "I(yes | f == 'a') ~ x + f", {}),
    "glm_absorbed": ("glm", "count ~ x | g", {"family": "poisson", "cluster": "g"}),
    "gam": ("gam", "amount ~ f + s(x, k = 5, by = f) + s(z, k = 4)", {"family": "gamma", "link": "log"}),
    "iv": ("iv", "y ~ w | x + z", {}),
    "iv_weak": ("iv", "y ~ x | weight", {}),
    "quantile": ("quantile", "log(amount) ~ x + z", {"tau": 0.4}),
    "quantile_tail": ("quantile", "y ~ x + z", {"tau": 0.95}),
    "robust": ("robust", "log10(amount) ~ x + z", {"method": "huber"}),
    "ridge": ("ridge", "y ~ x + z", {"penalty": 2.0}),
    "lasso": ("lasso", "count ~ x + z + f", {"family": "poisson", "penalty": 0.05}),
    "nls": ("nls", "y ~ a + exp(b * cube(x))", {"start": START, "functions": FUNCTIONS}),
    "nls_standard": ("nls", "amount ~ SSmicmen(I(x + 1), top, half)", {}),
    "nls_random": ("nls", "sqrt(amount) ~ a + exp(b * x / 9)", {"start": START, "random": "a | g"}),
    "gls": ("gls", "y ~ x", {"correlation": "ar1", "group": "g", "time": "t", "variance": "f"}),
    "gls_random_walk": ("gls", "y ~ x", {"correlation": "random_walk"}),
    "gls_power": ("gls", "y ~ x", {"variance": "power"}),
    "mixed": ("mixed", "y ~ x + (x | g)", {}),
    "mixed_log": ("mixed", "log(amount) ~ x + (1 | g)", {}),
    "mixed_strata": ("mixed", "y ~ x + (1 | g)", {"variance": "f"}),
    "mixed_crossed": ("mixed", "y ~ x + (x || g) + (1 | h) + (1 | h:f)", {}),
    "mixed_binomial": ("mixed", "yes ~ x + (1 | g)", {"family": "binomial"}),
    "mixed_negative_binomial": ("mixed", "count ~ x + (1 | g) + (1 | h)", {"family": "negative_binomial"}),
    "mixed_gamma": ("mixed", "amount ~ x + (1 | g)", {"family": "gamma"}),
    "ordinal": ("ordinal", "score ~ x + z", {"link": "cloglog"}),
    "multinomial": ("multinomial", "f ~ x + z", {}),
    "hurdle": ("hurdle", "count ~ x", {"family": "negative_binomial", "zero": "~ z + offset(x)"}),
    "zero_inflated": ("zero_inflated", "count ~ x + z", {"zero": "~ x"}),
    "censored": ("censored", "pmax(y, 1) ~ x + z", {"left": 1}),
    "system": ("system", {"a": "y ~ x + z", "b": "v ~ x"}, {}),
    "line": ("line", "y ~ x", {"method": "theil_sen"}),
    "orthogonal": ("orthogonal", "y ~ x + z", {}),
    "tree": ("tree", "y ~ x + g", {"complexity": 0.02}),
    "tree_classes": ("tree", "factor(score) ~ x + z", {"complexity": 0.02}),
    "pool": ("pool", "y ~ x + scale(z)", {}),
}


@cache
def fit_of(name):
    verb, formula, options = CASES[name]
    return (_pooled if verb == "pool" else getattr(ab, verb))(formula, table(), **options)
