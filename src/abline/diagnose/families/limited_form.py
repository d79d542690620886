"""Score tests of what a fit with zeros or limits assumes: straight terms and, if censored, normal errors.

Each uses the rows' own spread of the scores, so that it holds with weights and under the wrong variance.
"""

from dataclasses import replace

import numpy as np

from abline.diagnose.excerpt import Excerpt
from abline.diagnose.general import skipped
from abline.diagnose.mends import refit, spelt
from abline.formula.design import MAIN, Batch
from abline.likelihood.limited import ZERO, Censored
from abline.models.limited.fit import LimitedFit
from abline.models.limited.rows import ZERO_OFFSET
from abline.numerics import tails
from abline.results.finding import Finding, Mend

LEVEL = 0.005
GAIN = 0.005  # the least chi-squared for each row
LEAST_VALUES, MOST_TERMS = 6, 20
THRESHOLD = f"p < {LEVEL} and chi-squared is {GAIN} for each row"


class _Scores:
    def __init__(self, fit: LimitedFit, batch: Batch) -> None:
        self.working, self.rows = fit.working(batch), len(batch)
        self.z = fit.estimates.basis.whiten(self.working.matrix)  # (m, rows, rank)
        self.weighted = np.einsum("jkn,knr->jnr", self.working.weights, self.z)
        self.own = np.einsum("kn,knr->nr", self.working.scores, self.z)
        self.information = np.tensordot(self.z, self.weighted, ([0, 1], [0, 1]))

    def of_columns(self, k: int, columns: np.ndarray) -> tuple[float, float]:
        """Chi-squared and its p-value, for adding (rows, q) columns to linear predictor k."""
        explained = np.linalg.lstsq(self.information, self.weighted[k].T @ columns)[0]
        added = self.working.scores[k, :, None] * columns
        axes, sizes, _ = np.linalg.svd(added - self.own @ explained, full_matrices=False)
        axes = axes[:, sizes > 1e-6 * np.linalg.norm(added)]
        statistic = float(np.square(axes.sum(axis=0)).sum())
        return statistic, float(tails.chi_squared_tail(statistic, max(axes.shape[1], 1)))

    def matters(self, statistic: float, p_value: float) -> bool:
        return p_value < LEVEL and statistic >= GAIN * self.rows


def form_findings(fit: LimitedFit, rows: Excerpt) -> list[Finding]:
    batch = rows.batch.take(np.flatnonzero(rows.drawn))
    scores = _Scores(fit, batch)
    found = [_nonlinearity(fit, batch, scores)]
    return (
        [*found, _spread(fit, batch, scores), _shape(fit, batch)] if isinstance(fit.loss, Censored) else found
    )


def _nonlinearity(fit: LimitedFit, batch: Batch, scores: _Scores) -> Finding:
    tests = {}
    for k, part in enumerate(fit.model.prefixes):
        for term in fit.sample.design.layouts[part].terms[:MOST_TERMS]:
            x = batch[term.label] if len(term.variables) == 1 else None
            if isinstance(x, np.ndarray) and len(np.unique(x)) >= LEAST_VALUES:
                tests[part, term.label] = scores.of_columns(k, _bends(x))
    if not tests:
        return skipped("nonlinearity", "No predictor has enough values to show a curve.")
    part, name = min(tests, key=lambda key: tests[key][1])
    statistic, p_value = tests[part, name][0], min(tests[part, name][1] * len(tests), 1.0)
    method = "score tests of a spline in each predictor, Bonferroni-adjusted"
    clear = Finding(
        "nonlinearity", "clear", method, "No missing curve was found.", THRESHOLD, statistic, p_value
    )
    if not scores.matters(statistic, p_value):
        return clear
    where = f" in the {fit.model.prefixes[part].rstrip('_')} part" if ZERO in fit.loss.parts else ""
    return replace(
        clear,
        status="concern",
        message=f"The relation with {name}{where} is curved, which the fit misses.",
        terms=[name],
        remedy="Let it bend:",
        mend=_bent(fit, part, name),
    )


def _bends(x: np.ndarray) -> np.ndarray:
    """The two columns by which a natural cubic spline with knots at the terciles departs from a line."""
    x = (x - x.min()) / np.ptp(x)
    inner = np.quantile(x, [1 / 3, 2 / 3])
    if not 0 < inner[0] < inner[1] < 1:
        inner = np.quantile(np.unique(x), [1 / 3, 2 / 3])
    knots = np.append(0.0, inner)
    cubes = np.maximum(x[:, None] - knots, 0) ** 3 / (1 - knots)
    return cubes[:, :2] - cubes[:, 2:]


def _bent(fit: LimitedFit, part: str, name: str) -> Mend:
    design, swaps = fit.sample.design, {name: f"ns({name}, df = 3)"}
    if part == MAIN or "zero" not in fit.options():  # the zero part then follows the formula
        return refit(fit, spelt(fit, swaps=swaps))
    layout = design.layouts[ZERO]
    terms = [":".join(swaps.get(own, own) for own in term.variables) for term in layout.terms]
    if ZERO_OFFSET in design.variables:
        terms.append(f"offset({design.variables[ZERO_OFFSET].text})")
    return refit(fit, zero=f"~ {' + '.join(terms if layout.intercept else ['0', *terms])}")


def _spread(fit: LimitedFit, batch: Batch, scores: _Scores) -> Finding:
    code, latent = "heteroscedasticity", fit.predictor.linear(batch)[0]
    if np.ptp(latent) == 0:
        return skipped(code, "The fit is a constant.")
    statistic, p_value = scores.of_columns(1, ((latent - latent.mean()) / latent.std())[:, None])
    method, message = "score test of σ along the fit", "No change in the spread was found."
    clear = Finding(code, "clear", method, message, THRESHOLD, statistic, p_value)
    if not scores.matters(statistic, p_value):
        return clear
    return _unsuited(fit, clear, "The spread changes with the fit")


def _shape(fit: LimitedFit, batch: Batch) -> Finding:
    """Under the model, the quantile residuals' third and fourth Hermite moments are zero."""
    r = np.clip(fit.normalised_residual(batch), -6, 6)
    skew, kurtosis = float(np.mean(r**3 - 3 * r)), float(np.mean(r**4 - 6 * r**2 + 3))
    statistic = len(r) * (skew**2 / 6 + kurtosis**2 / 24)
    p_value = float(tails.chi_squared_tail(statistic, 2))
    method, threshold = (
        "skewness and kurtosis of the quantile residuals",
        f"p < {LEVEL / 5:g} and chi-squared is {2 * GAIN} for each row",
    )
    clear = Finding(
        "non_normality", "clear", method, "No skew or heavy tail was found.", threshold, statistic, p_value
    )
    if p_value >= LEVEL / 5 or statistic < 2 * GAIN * len(r):
        return clear
    return _unsuited(fit, clear, "The errors are not normal")


def _unsuited(fit: LimitedFit, clear: Finding, what: str) -> Finding:
    message = f"{what}. With censoring that biases the coefficients, which a robust covariance does not mend."
    found = replace(clear, status="concern", message=message)
    if fit.loss.support == (0, np.inf) and fit.tally.at_left:
        remedy = "For amounts, fit the zeros and the positive values apart:"
        return replace(found, remedy=remedy, mend=refit(fit, verb="hurdle", family="gamma"))
    return replace(found, remedy="Transform the response, and the limits with it. See:", mend="fit.plot()")
