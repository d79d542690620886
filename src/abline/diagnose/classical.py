"""The textbook tests of a linear fit, each by itself. `check` uses sturdier relatives of these."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from abline.data.convert import to_floats
from abline.formula.design import Batch
from abline.inference.wald import wald_test
from abline.models.abilities import Deletion, Response
from abline.models.fit import Fit
from abline.models.linear import LinearFit
from abline.models.model import Member
from abline.numerics import shapiro_wilk, tails
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError, warn
from abline.results.hypothesis_test import Test
from abline.results.waiting import long
from abline.results.wording import count

EXACT_BELOW = 100  # rows, as in lmtest::dwtest


@long("Testing")
def breusch_pagan(fit: Fit) -> Test:
    """Koenker's studentized test of whether the variance depends on the predictors."""
    linear = _linear(fit, "breusch_pagan")

    def problem(batch: Batch) -> tuple[Matrix, None]:
        x = batch.x if batch.x.intercept else batch.x.beside(np.ones(len(batch)))
        return x.beside(linear.normalised_residual(batch) ** 2 / linear.dispersion), None

    solution, rows = fit.sample.least_squares(problem), fit.sample.census.used
    if solution.basis.rank < 2:
        raise AblineError("breusch_pagan needs a predictor for the variance to depend on.")
    mean = linear.df_residual / rows
    total = solution.rss + np.square(solution.effects[1:]).sum()
    if not solution.sums.intercept:
        total += solution.effects[0, 0] ** 2 - rows * mean**2
    statistic = float(rows * (1 - solution.rss / total)) if total > 0 else 0.0
    return wald_test("Studentized Breusch–Pagan test", statistic, solution.basis.rank - 1, np.inf)


@long("Testing")
def reset(fit: Fit) -> Test:
    """Ramsey's test of whether the square and cube of the fitted values add anything."""
    linear = _linear(fit, "reset")
    rows, layout = fit.sample.census.used, fit.sample.design.layout
    centre = fit.sample.total(lambda batch: linear.mean(batch).sum()) / rows
    centre *= layout.intercept and not fit.sample.design.offsets  # only then is the span the same
    scale = (
        np.sqrt(fit.sample.total(lambda batch: np.square(linear.mean(batch) - centre).sum()) / rows) or 1.0
    )

    def problem(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
        fitted = (linear.mean(batch) - centre) / scale
        return batch.x.beside(fitted**2, fitted**3, linear.residual(batch)), batch.weights

    solution = fit.sample.least_squares(problem)
    added, df = solution.basis.rank - linear.solution.basis.rank, rows - solution.basis.rank
    if added < 1 or df < 1:
        raise AblineError(
            "reset cannot run: the powers of the fitted values add nothing, or leave no residuals."
        )
    gain = np.square(solution.effects[-added:]).sum()
    return wald_test("RESET test", float(gain / solution.rss * df) if solution.rss else np.inf, added, df)


@long("Testing")
def outlier_test(fit: Fit) -> Test:
    """The largest studentized residual, with a Bonferroni p-value. Its position is in `rows`."""
    if not isinstance(fit, Fit):
        raise AblineError(f"outlier_test takes a fit, not {type(fit).__name__}.")

    fit.require(Member.PREDICTIONS)
    deletion = fit.able(Deletion).deletion

    def largest(batch: Batch) -> tuple[float, float, int, int]:
        student = deletion(batch)["student_residual"]
        sizes = np.where(np.isnan(student), -1.0, np.abs(student))
        row = int(np.argmax(sizes))
        return sizes[row], student[row], int(batch.positions[row]), int((sizes >= 0).sum())

    parts = list(fit.sample.map(largest))
    size, statistic, position, _ = max(parts, key=lambda part: part[0])
    if size < 0:
        raise AblineError("outlier_test cannot run: the fit leaves too little residual variation.")
    df = np.inf if fit.estimation.estimates.uses_z else fit.statistics()["df_residual"] - 1
    p_value = min(float(tails.two_sided(statistic, df)) * sum(part[3] for part in parts), 1.0)
    method = f"Bonferroni outlier test: row {fit.sample.source.row_names([position])[0]}"
    return Test(
        method,
        float(statistic),
        p_value,
        None if np.isinf(df) else df,
        "Studentized residual",
        rows=[position],
    )


@long("Testing")
def durbin_watson(fit: Fit) -> Test:
    """The test of positive autocorrelation between neighbouring rows: exact below 100 rows, else normal."""
    linear = _linear(fit, "durbin_watson")
    basis, rows, df = fit.estimates.basis, fit.sample.census.used, linear.df_residual

    def columns(batch: Batch) -> np.ndarray:
        scale = 1.0 if batch.weights is None else np.sqrt(batch.weights)[:, None]
        return np.column_stack([basis.whiten(batch.x), linear.residual(batch)]) * scale

    def run(batch: Batch) -> tuple[Any, ...]:
        return _differences(columns(batch))

    first, second, head, tail = fit.sample.reduce(run, _joined_runs)
    statistic = float(first[-1, -1] / linear.solution.rss)
    if rows < EXACT_BELOW:
        design = np.vstack(list(fit.sample.map(columns)))[:, :-1]
        steps = np.diff(np.linalg.qr(design, mode="complete").Q[:, basis.rank :], axis=0)
        p_value = _chance_negative(np.linalg.eigvalsh(steps.T @ steps) - statistic)
    else:
        # The moments need tr(Z'AZ) and tr(Z'A²Z), where A = D'D and D takes differences.
        ends = np.square(head[1] - head[0]) + np.square(tail[-1] - tail[-2])
        trace = 2 * (rows - 1) - np.trace(first[:-1, :-1])
        squares = 2 * (3 * rows - 4) - 2 * (second + ends)[:-1].sum() + np.square(first[:-1, :-1]).sum()
        variance = 2 * (squares - trace**2 / df) / (df * (df + 2))
        p_value = float(ndtr((statistic - trace / df) / np.sqrt(variance)))
    return Test("Durbin–Watson test of positive autocorrelation", statistic, p_value, symbol="DW")


def _differences(rows: np.ndarray) -> tuple[Any, ...]:
    """Cross-products of first differences, squares of second differences, and the two rows at each end."""
    steps = np.diff(rows, axis=0)
    return steps.T @ steps, np.square(np.diff(steps, axis=0)).sum(axis=0), rows[:2].copy(), rows[-2:].copy()


def _joined_runs(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    step, seam = b[2][0] - a[3][-1], _differences(np.vstack([a[3], b[2]]))
    head, tail = np.vstack([a[2], b[2]])[:2], np.vstack([a[3], b[3]])[-2:]
    return a[0] + b[0] + np.outer(step, step), a[1] + b[1] + seam[1], head, tail


def _chance_negative(weights: np.ndarray) -> float:
    """P(Σ weights × chi-squared < 0), by inverting the generating function through its saddle point."""
    if weights.min() >= -1e-12 or weights.max() <= 1e-12:
        return float(weights.max() <= 1e-12)
    from scipy.integrate import quad

    def log_integrand(s: Any) -> Any:
        return -0.5 * np.log(1 - 2 * np.multiply.outer(s, weights)).sum(axis=-1) - np.log(-s)

    candidates = np.linspace(0, 0.5 / weights.min(), 202)[1:-1]
    saddle = candidates[np.argmin(log_integrand(candidates))]
    peak = log_integrand(saddle)
    area = quad(lambda t: np.exp(log_integrand(saddle * (1 - 1j * t)) - peak).real, 0, np.inf, limit=200)[0]
    return float(np.clip(-saddle * np.exp(peak) * area / np.pi, 0, 1))


@long("Testing")
def shapiro(x: Any) -> Test:
    """The Shapiro–Wilk test of normality, of some values or of a fit's residuals."""
    values = _residuals(x) if isinstance(x, Fit) else to_floats(x, "x")
    present = values[~np.isnan(values)]
    if len(present) < 3 or not np.ptp(present):
        raise AblineError(
            "shapiro needs three values that are not all equal, and has "
            f"{len(present)}{' equal ones' * (len(present) > 2)}."
        )
    lost = len(values) - len(present)
    notes = [f"{count(lost, 'missing value')} left out."] if lost else []
    warnings = []
    if len(present) > shapiro_wilk.MOST_VALUES:
        warnings.append(
            f"The p-value is only known to be accurate for up to {shapiro_wilk.MOST_VALUES:,} values."
        )
    warn(*warnings)
    return Test(
        "Shapiro–Wilk test of normality",
        *shapiro_wilk.shapiro_wilk(present),
        symbol="W",
        notes=notes,
        warnings=warnings,
    )


def _linear(fit: Fit, test: str) -> LinearFit:
    if not isinstance(fit, LinearFit):
        other = f"one from {fit.verb}; use its check()" if isinstance(fit, Fit) else type(fit).__name__
        raise AblineError(f"{test} takes a fit from lm, not {other}.")
    if fit.df_residual < 2 or not fit.solution.rss:
        raise AblineError(f"{test} cannot run: the fit leaves too little residual variation.")
    return fit


def _residuals(fit: Fit) -> np.ndarray:
    residual = fit.able(Response).normalised_residual
    return (
        np.concatenate(list(fit.sample.map(residual)))
        if fit.sample.census.repeats
        else fit.sample.per_row(residual)
    )
