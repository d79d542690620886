"""The axis for a column of the data, or for the response."""

from dataclasses import replace

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Design
from abline.formula.evaluate import PER_DAY
from abline.formula.syntax import Call, Name
from abline.results.chart import Axis
from abline.results.wording import number

LEAST_TICKS, MOST_TICKS = 3, 5
MOST_NUMERIC_LEVELS = 60
LOGARITHMS = ("log", "log2", "log10")
LEAST_RATIO = 5  # over a shorter range, a logarithmic axis looks like a plain one


def briefly(labels: Labels) -> Labels:
    """With levels that are long fractions rounded as far as leaves them distinct."""
    if labels.order != "numeric":
        return labels
    for digits in range(4, 15):
        texts = [number(float(text), digits) if "." in text else text for text in labels.levels]
        if len(set(texts)) == len(texts):
            return replace(labels, levels=texts)
    return labels


def as_factor(design: Design, name: str, column: Column) -> Labels | None:
    """The column as a factor, if that is how the model uses it or if it has two values."""
    uses = [design.kinds.get(key) for key in design.variables if name in design.columns_of(key)]
    declared = all(isinstance(kind, Factor) for kind in uses)
    if isinstance(column, Numbers) and not declared and len(np.unique(column.values[~column.missing])) != 2:
        return None
    labels = briefly(column.as_labels().tidied())
    return labels if isinstance(column, Labels) or len(labels.levels) <= MOST_NUMERIC_LEVELS else None


def response_name(design: Design) -> str:
    """What the numbers on the response's axis are."""
    kind = design.kinds.get(RESPONSE)
    if isinstance(kind, Factor) and len(kind.levels) == 2:
        return f"Probability that {design.response} is {kind.levels[-1]}"
    match design.formula.response:
        case Call("cbind", (successes, _)):
            return f"Proportion of {successes.text}"
    return design.response


def predictor_axis(design: Design, name: str, column: Numbers) -> Axis:
    """Logarithmic if the model sees only the column's logarithm."""
    uses = [
        node for key, node in design.variables.items() if key != RESPONSE and name in design.columns_of(key)
    ]
    logged = all(
        isinstance(n, Call) and n.function in LOGARITHMS and n.arguments[0] == Name(name) for n in uses
    )
    if uses and logged and 0 < LEAST_RATIO * np.nanmin(column.values) < np.nanmax(column.values):
        return Axis(name, log=True)
    return numeric_axis(name, column)


def numeric_axis(name: str, column: Numbers) -> Axis:
    """Dates and times get ticks at whole years, months, days or less: the coarsest that give enough."""
    if column.unit == "number":
        return Axis(name)
    seconds_each = PER_DAY["datetime"] // PER_DAY[column.unit]
    low, high = (
        np.datetime64(round(end * seconds_each), "s") for end in np.nanpercentile(column.values, [0, 100])
    )
    for step in "YMD" if column.unit == "date" else "YMDms":
        first, last = low.astype(f"datetime64[{step}]"), high.astype(f"datetime64[{step}]")
        if first < low:
            first += 1
        if (whole := int((last - first).astype(int)) + 1) >= LEAST_TICKS:
            break
    ticks = first + np.arange(0, whole, max(-(-whole // MOST_TICKS), 1))
    places = ticks.astype("datetime64[s]").astype(float) / seconds_each
    return Axis(
        name, {float(place): str(tick).replace("T", " ") for place, tick in zip(places, ticks, strict=True)}
    )
