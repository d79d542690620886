"""Friedman's (1984) supersmoother: running lines, with the span at each x chosen by cross-validation."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

TWEETER, MIDRANGE, WOOFER = 0.05, 0.2, 0.5
BLOCKS = 4096
LEAST_SPREAD = 1e-3  # of the interquartile range; a narrower window gets a constant in place of a line


class Abscissae:
    """Sorted x and its weights. Whatever depends on them alone is worked out once, for many smooths."""

    def __init__(self, x: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.weights = None if weights is None else weights / weights.mean()
        self.firsts = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
        self.counts = np.diff(self.firsts, append=len(x))
        self.tie_weights = self.counts if self.weights is None else np.add.reduceat(self.weights, self.firsts)
        self.x = (x - x[len(x) // 2]) / _spread(x)
        self._factors = self.weighted(1 + 1j * self.x)
        self._lines: dict[float, RunningLines] = {}

    @cached_property
    def moments(self) -> list[np.ndarray]:
        """The running sums of 1, x and x²."""
        return [_running(self.weighted(power)) for power in (np.ones(len(self.x)), self.x, self.x**2)]

    @cached_property
    def blocks(self) -> "Blocks":
        return Blocks(self)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """With the mean over each run of equal x."""
        if len(self.firsts) == len(values):
            return values
        return np.repeat(np.add.reduceat(self.weighted(values), self.firsts) / self.tie_weights, self.counts)

    def sums(self, y: np.ndarray) -> np.ndarray:
        """The running Σy + i Σxy: one complex sum takes no longer than a real one."""
        return _running(y * self._factors)

    def lines(self, span: float) -> "RunningLines":
        if span not in self._lines:
            self._lines[span] = RunningLines(self, span)
        return self._lines[span]

    def smooth(self, y: np.ndarray, span: float) -> np.ndarray:
        return self.pooled(self.lines(span).fitted(self.sums(y)))

    def cross_validated(self, y: np.ndarray, spans: Sequence[float]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each span, the smooth and the size of each row's error when it is left out.

        Ties are pooled first, or a window that ends among them would depend on the order of the rows.
        """
        sums, found = self.sums(self.pooled(y)), []
        for lines in map(self.lines, spans):
            fitted = self.pooled(lines.fitted(sums))
            errors = np.abs(y - fitted)
            errors *= lines.inflation
            if lines.alone.size:  # a row that decides its own line has no such error, and takes a neighbour's
                errors[lines.alone] = self.pooled(errors)[np.abs(lines.alone - 1)]
            found.append((fitted, errors))
        return found


class Blocks:
    """Runs of neighbouring rows. The best span changes so slowly that a long table needs it once a run."""

    def __init__(self, rows: Abscissae) -> None:
        self.firsts = np.arange(BLOCKS) * len(rows.x) // BLOCKS
        self.counts = np.diff(self.firsts, append=len(rows.x))
        self.weights = np.add.reduceat(rows.weighted(np.ones(len(rows.x))), self.firsts)
        self.at = Abscissae(rows.x[self.firsts + self.counts // 2], self.weights)

    def means(self, weighted: np.ndarray) -> np.ndarray:
        return np.add.reduceat(weighted, self.firsts) / self.weights


class RunningLines:
    """Least-squares lines in windows of a share of the rows, each evaluated at its own row."""

    def __init__(self, at: Abscissae, span: float) -> None:
        self.half = max(int(0.5 * span * len(at.x) + 0.5), 2)
        weights = 1.0 if at.weights is None else at.weights
        total, first, second = map(self._windows, at.moments)
        mean = first / total
        squares, gap = second - first * mean, at.x - mean
        squares[squares <= np.maximum(LEAST_SPREAD**2, 1e-12 * second)] = np.inf
        tilt, share = gap / squares, 1 / total
        # The fitted value is the real part of this times Σy + i Σxy.
        self.factors = np.empty(len(tilt), dtype=complex)
        self.factors.real, self.factors.imag = share - tilt * mean, -tilt
        room = 1 - weights * at.pooled(share + tilt * gap)
        self.alone = np.flatnonzero(room < 1e-7)
        room[self.alone] = np.inf
        self.inflation = 1 / room

    def fitted(self, sums: np.ndarray) -> np.ndarray:
        windows = self._windows(sums)
        windows *= self.factors
        return windows.real

    def _windows(self, running: np.ndarray) -> np.ndarray:
        """Near either end the window stops moving, and keeps its size."""
        rows, half = len(running) - 1, self.half
        if 2 * half + 1 >= rows:
            return np.full(rows, running[-1] - running[0])
        out = np.empty(rows, running.dtype)
        np.subtract(running[2 * half + 1 :], running[: rows - 2 * half], out=out[half:-half])
        out[:half], out[-half:] = out[half], out[-half - 1]
        return out


def supersmooth(at: Abscissae, y: np.ndarray, bass: float = 0.0) -> np.ndarray:
    """`y` is in the order of `at`. `bass`, up to 10, widens the span wherever that costs little."""
    centre = y.mean()
    smooths, errors = zip(*at.cross_validated(y - centre, (TWEETER, MIDRANGE, WOOFER)), strict=True)
    errors = tuple(map(at.pooled, errors))
    if len(y) < 4 * BLOCKS:
        spans = _best_spans(at, errors, bass)
    else:
        spans = _best_spans(at.blocks.at, [at.blocks.means(at.weighted(error)) for error in errors], bass)
    shares = np.array([np.interp(spans, (TWEETER, MIDRANGE, WOOFER), one) for one in np.eye(3)])
    shares = shares if len(spans) == len(y) else np.repeat(shares, at.blocks.counts, axis=1)
    blend = smooths[0] * shares[0] + smooths[1] * shares[1] + smooths[2] * shares[2]
    return at.smooth(blend, TWEETER) + centre


def _best_spans(at: Abscissae, errors: Sequence[np.ndarray], bass: float) -> np.ndarray:
    fine, middling, coarse = (at.smooth(error, MIDRANGE) for error in errors)
    best = np.where(coarse < np.minimum(fine, middling), WOOFER, np.where(middling < fine, MIDRANGE, TWEETER))
    if bass:
        least = np.minimum(np.minimum(fine, middling), coarse)
        ratio = np.divide(least, coarse, out=np.zeros(len(best)), where=least > 0)
        best += (WOOFER - best) * ratio ** (10 - bass)
    return at.smooth(best, MIDRANGE)


def _running(values: np.ndarray) -> np.ndarray:
    """Cumulative sums from the middle outwards, so that a far x cannot swamp the windows that lack it."""
    middle, out = len(values) // 2, np.empty(len(values) + 1, values.dtype)
    out[middle] = 0
    np.cumsum(values[middle:], out=out[middle + 1 :])
    np.cumsum(-values[:middle][::-1], out=out[:middle][::-1])
    return out


def _spread(x: np.ndarray) -> float:
    """The distance between the quartiles or, if they are tied, the range."""
    quarter = max(len(x) // 4, 1)
    return float(x[min(3 * quarter, len(x)) - 1] - x[quarter - 1]) or float(x[-1] - x[0]) or 1.0
