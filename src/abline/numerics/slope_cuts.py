"""Points in the order of y − t·x. Two points swap places as t passes the slope between them."""

import numpy as np

from abline.numerics.compiled import kernel

SPLITTER = 2.0**27 + 1


def order_at(x: np.ndarray, y: np.ndarray, slope: float) -> np.ndarray:
    """The order of points that are sorted by x and then y. It inverts just the pairs of a lesser slope."""
    if slope == -np.inf:
        return np.arange(len(x))
    if slope == np.inf:
        return np.argsort(-x, kind="stable")
    high, low = _heights(x, y, slope)
    # Sorting numbers with each point's index in place of their last bits is much faster than argsort.
    keys = high - np.median(high[:: len(x) // 100 + 1]) + 0.0
    bits, last = keys.view(np.int64), (1 << len(x).bit_length()) - 1
    bits ^= (bits >> 63) & (2**63 - 1)  # integers in the order of the floats
    bits &= ~last
    bits |= np.arange(len(x))
    bits.sort()
    order, tied = bits & last, (bits[1:] ^ bits[:-1]).view(np.uint64) <= last
    if tied.any():
        places = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
        points = order[places]
        order[places] = points[np.lexsort((low[points], high[points]))]
    return order


@kernel
def _heights(x: np.ndarray, y: np.ndarray, slope: float) -> tuple[np.ndarray, np.ndarray]:
    """y − slope·x in double-double. In float64, nearly collinear points would be ordered by rounding."""
    high, low = np.empty(len(x)), np.empty(len(x))
    slope_head = SPLITTER * slope - (SPLITTER * slope - slope)
    slope_tail = slope - slope_head
    for k in range(len(x)):
        head = SPLITTER * x[k] - (SPLITTER * x[k] - x[k])
        tail, product = x[k] - head, slope * x[k]
        lost = (slope_head * head - product) + slope_head * tail + slope_tail * head + slope_tail * tail
        rough = y[k] - product
        back = rough - y[k]
        rest = ((y[k] - (rough - back)) - (product + back)) - lost
        high[k] = rough + rest
        low[k] = rest - (high[k] - rough)
    return high, low


def neighbouring_slopes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For points in the order at t, each one's greatest slope below t and least slope from t up."""
    back_x, back_y = x[::-1].copy(), y[::-1].copy()
    below = np.minimum(_tangents(-x, y), _tangents(back_x, -back_y)[::-1])
    return -below, np.minimum(_tangents(x, y), _tangents(-back_x, -back_y)[::-1])


@kernel
def _tangents(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each point's least slope to an earlier one on its left: a tangent to their hull, kept on a stack."""
    least, hull, size = np.empty(len(x)), np.empty(len(x), np.int64), 0
    for point in range(len(x)):
        least[point] = np.inf
        while size:
            top = hull[size - 1]
            if x[top] < x[point]:
                least[point] = (y[point] - y[top]) / (x[point] - x[top])
                if least[point] < least[top]:
                    break
            size -= 1
        hull[size] = point
        size += 1
    return least
