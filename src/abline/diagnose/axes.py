"""The axis for a column of numbers, dates or times."""

import numpy as np

from abline.data.columns import Numbers
from abline.formula.evaluate import PER_DAY
from abline.results.chart import Axis

LEAST_TICKS, MOST_TICKS = 3, 5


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
