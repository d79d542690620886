"""Filling each gap once, with a best guess. That hides the uncertainty, and a fit to the result says so."""

from collections.abc import Mapping

import numpy as np

from abline.dependence.gaussian_ml import conditional_means, gaussian_ml
from abline.incomplete.tables import Fill
from abline.incomplete.variables import Variable, Variables, names_of

CAUTIONS = {
    "mean": "Filling with the mean ignores the other columns: it can halve a slope",
    "median": "Filling with the median ignores the other columns: it can halve a slope",
    "em": "Filling with expected values leaves out their scatter, which exaggerates relations",
    "interpolate": "Interpolated values are smoother than real ones, and ignore the other columns",
}


def caution(method: str) -> str:
    return (
        f"{CAUTIONS[method]}. Filled values count as if observed, so standard errors are too small and "
        "intervals may seldom cover the truth. For inference use method='pmm'."
    )


def fill_once(
    variables: Variables, method: str, kinds: Mapping[str, str]
) -> tuple[dict[Variable, Fill], list[str]]:
    """The fills and some notes. `kinds` says which numbers each column can hold, as `number_kind` does."""
    targets = [v for v in variables.incomplete if len(v.present) and not v.identifier]
    expected = _expectations(variables) if method == "em" and targets else {}
    fills, rounded = {}, []
    for variable in targets:
        if not variable.numeric:
            fills[variable] = Fill(variable.absent, _label_donors(variable, method, expected.get(variable)))
            continue
        numbers, kind = _numbers(variable, method, expected.get(variable)), kinds[variable.name]
        seen = variable.values[variable.present]
        if kind == "f":
            fills[variable] = Fill(variable.absent, numbers=numbers)
            continue
        rounded.append(variable)
        if kind == "i":  # the range keeps an expected value within the type
            fills[variable] = Fill(variable.absent, numbers=np.clip(np.rint(numbers), seen.min(), seen.max()))
        else:
            fills[variable] = Fill(variable.absent, variable.present[_nearest(seen, numbers)])
    notes = [
        f"To keep the type of {names_of(rounded)}, filled values are rounded: to whole numbers, or for dates "
        "and decimals to the nearest observed value."
    ] * bool(rounded)
    if factors := [variable for variable in targets if not variable.numeric]:
        label = {"em": "likeliest label", "interpolate": "label of the nearest row"}.get(
            method, "commonest label"
        )
        notes.append(f"Gaps in {names_of(factors)} take the {label}.")
    if method == "interpolate":
        notes.append("Rows are taken as equally spaced, in order. Gaps at either end take the nearest value.")
    return fills, notes


def _numbers(variable: Variable, method: str, expected: np.ndarray | None) -> np.ndarray:
    seen = variable.values[variable.present]
    if expected is not None:
        return seen.mean() + variable.scale * expected[:, 0]
    if method == "interpolate":
        return np.interp(variable.absent, variable.present, seen)
    return np.full(len(variable.absent), seen.mean() if method == "mean" else np.median(seen))


def _label_donors(variable: Variable, method: str, expected: np.ndarray | None) -> np.ndarray:
    examples = variable.by_frequency[1]
    if expected is not None:
        points = variable.block[examples]
        # The level whose indicators are nearest, counting the baseline's, has the largest expectation.
        points, expected = (np.column_stack([part, -part.sum(axis=1)]) for part in (points, expected))
        return examples[np.argmax(2 * expected @ points.T - np.square(points).sum(axis=1), axis=1)]
    if method == "interpolate":
        return variable.present[_nearest(variable.present, variable.absent)]
    return np.full(len(variable.absent), examples[0])


def _expectations(variables: Variables) -> dict[Variable, np.ndarray]:
    """Each variable's columns in its gaps, expected under a Gaussian model with factors as indicators."""
    used = variables.informative()
    if not used:
        return {}
    values = np.hstack([variable.block for variable in used])
    widths = [variable.block.shape[1] for variable in used]
    found = gaussian_ml(values, np.repeat([variable.name for variable in used], widths).tolist())
    blocks = np.split(conditional_means(values, found.mean, found.cov), np.cumsum(widths)[:-1], axis=1)
    return {variable: block[variable.absent] for variable, block in zip(used, blocks, strict=True)}


def _nearest(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(known, kind="stable")
    return order[np.searchsorted((known[order[:-1]] + known[order[1:]]) / 2, wanted)]
