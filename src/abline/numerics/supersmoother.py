"""Friedman's (1984) supersmoother: running lines, with the span at each x chosen by cross-validation."""

from collections.abc import Sequence

import numpy as np

TWEETER, MIDRANGE, WOOFER = 0.05, 0.2, 0.5
LEAST_SPREAD = 1e-3  # of the interquartile range; a narrower window gets a constant in place of a line


class Abscissae:
    """Sorted x and its weights. Whatever depends on them alone is worked out once, for many smooths."""

    def __init__(self, x: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.weights = None if weights is None else weights / weights.mean()
        self.firsts = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
        self.counts = np.diff(self.firsts, append=len(x))
        self.tie_weights = self.counts if self.weights is None else np.add.reduceat(self.weights, self.firsts)
        self.x = (x - x[len(x) // 2]) / _spread(x)
        self._lines: dict[float, RunningLines] = {}

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """With the mean over each run of equal x."""
        if len(self.firsts) == len(values):
            return values
        return np.repeat(np.add.reduceat(self.weighted(values), self.firsts) / self.tie_weights, self.counts)

    def sums(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = self.weighted(y)
        return _running(weighted), _running(weighted * self.x)

    def lines(self, span: float) -> "RunningLines":
        if span not in self._lines:
            self._lines[span] = RunningLines(self, span)
        return self._lines[span]

    def smooth(self, y: np.ndarray, span: float) -> np.ndarray:
        return self.pooled(self.lines(span).fitted(*self.sums(y)))

    def cross_validated(self, y: np.ndarray, spans: Sequence[float]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each span, the smooth and the size of each row's error when it is left out.

        Ties are pooled first, or a window that ends among them would depend on the order of the rows.
        """
        sums, found = self.sums(self.pooled(y)), []
        for lines in map(self.lines, spans):
            fitted = lines.fitted(*sums)
            errors = np.abs(y - fitted)
            errors *= lines.inflation
            found.append((self.pooled(fitted), errors))
        return found


class RunningLines:
    """Least-squares lines in windows of a share of the rows, each evaluated at its own row."""

    def __init__(self, at: Abscissae, span: float) -> None:
        self.half = max(int(0.5 * span * len(at.x) + 0.5), 2)
        weights = at.weighted(np.ones(len(at.x)))
        total, first, second = (
            self._windows(_running(v)) for v in (weights, weights * at.x, weights * at.x**2)
        )
        mean = first / total
        squares, gap = second - first * mean, at.x - mean
        # The fitted value is level × Σy + tilt × Σxy.
        self.tilt = gap / np.where(squares > np.maximum(LEAST_SPREAD**2, 1e-12 * second), squares, np.inf)
        self.level = 1 / total - self.tilt * mean
        self.inflation = 1 / np.maximum(1 - weights * (1 / total + self.tilt * gap), 1e-9)

    def fitted(self, sums: np.ndarray, products: np.ndarray) -> np.ndarray:
        fitted, tilted = self._windows(sums), self._windows(products)
        fitted *= self.level
        tilted *= self.tilt
        fitted += tilted
        return fitted

    def _windows(self, running: np.ndarray) -> np.ndarray:
        """Near either end the window stops moving, and keeps its size."""
        rows, half = len(running) - 1, self.half
        if 2 * half + 1 >= rows:
            return np.full(rows, running[-1] - running[0])
        out = np.empty(rows)
        np.subtract(running[2 * half + 1 :], running[: rows - 2 * half], out=out[half:-half])
        out[:half], out[-half:] = out[half], out[-half - 1]
        return out


def supersmooth(at: Abscissae, y: np.ndarray, bass: float = 0.0) -> np.ndarray:
    """`y` is in the order of `at`. `bass`, up to 10, widens the span wherever that costs little."""
    centre = y.mean()
    smooths, errors = zip(*at.cross_validated(y - centre, (TWEETER, MIDRANGE, WOOFER)), strict=True)
    fine, middling, coarse = (at.smooth(at.pooled(error), MIDRANGE) for error in errors)
    best = np.where(coarse < np.minimum(fine, middling), WOOFER, np.where(middling < fine, MIDRANGE, TWEETER))
    if bass:
        least = np.minimum(np.minimum(fine, middling), coarse)
        ratio = np.divide(least, coarse, out=np.zeros(len(y)), where=least > 0)
        best += (WOOFER - best) * ratio ** (10 - bass)
    excess = np.clip(at.smooth(best, MIDRANGE), TWEETER, WOOFER) - MIDRANGE
    blend = smooths[1] + np.maximum(excess, 0) / (WOOFER - MIDRANGE) * (smooths[2] - smooths[1])
    blend -= np.minimum(excess, 0) / (MIDRANGE - TWEETER) * (smooths[0] - smooths[1])
    return at.smooth(blend, TWEETER) + centre


def _running(values: np.ndarray) -> np.ndarray:
    """Cumulative sums from the middle outwards, so that a far x cannot swamp the windows that lack it."""
    middle, out = len(values) // 2, np.zeros(len(values) + 1)
    np.cumsum(values[middle:], out=out[middle + 1 :])
    np.cumsum(-values[:middle][::-1], out=out[:middle][::-1])
    return out


def _spread(x: np.ndarray) -> float:
    """The distance between the quartiles or, if they are tied, the range."""
    quarter = max(len(x) // 4, 1)
    return float(x[min(3 * quarter, len(x)) - 1] - x[quarter - 1]) or float(x[-1] - x[0]) or 1.0
