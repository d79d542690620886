"""Whether chains have forgotten their start, from traces that are chains × iterations × statistics."""

import math

import numpy as np

FIRST_ITERATIONS, MOST_ITERATIONS = 10, 160
DRIFT_Z, DRIFT_SIZE = 4.0, 0.5  # in standard errors, and in standard deviations between chains
MEMORY = 0.02  # the share of its starting error that a chain may keep


def unsettled(trace: np.ndarray, surely: bool) -> bool:
    """A doubt is reason enough to go on, but a warning needs the fault to be shown `surely`."""
    return _drifts(trace, trace.shape[1] // (4 if surely else 2)) or _remembers(trace, 2.0 * surely)


def _remembers(trace: np.ndarray, margin: float) -> bool:
    """Whether the chains' autocorrelation, less `margin` standard errors, leaves a trace of their start."""
    m, iterations, _ = trace.shape
    apart = (trace - trace.mean(axis=0))[:, iterations // 3 :]
    before, after, pairs = apart[:, :-1], apart[:, 1:], (m - 1) * (apart.shape[1] - 1)
    if pairs < 6:
        return False
    sizes = np.sqrt(np.square(before).sum(axis=(0, 1)) * np.square(after).sum(axis=(0, 1)))
    varies = sizes > 1e-18 * np.square(trace).sum(axis=(0, 1))
    rho = np.max((before * after).sum(axis=(0, 1))[varies] / sizes[varies], initial=0.0)
    return math.tanh(math.atanh(min(rho, 0.9999)) - margin / math.sqrt(pairs)) > MEMORY ** (1 / iterations)


def _drifts(trace: np.ndarray, lag: int) -> bool:
    """All chains start alike, from the margins, so one that has not arrived moves with the others."""
    if len(trace) < 2 or not lag:
        return False
    drift = np.abs(np.mean(trace[:, -1] - trace[:, -1 - lag], axis=0))
    spread = np.sqrt(trace[:, -1 - lag :].var(axis=0, ddof=1).mean(axis=0))
    limit = max(DRIFT_Z * math.sqrt(2 / len(trace)), DRIFT_SIZE) * spread
    return bool((drift > limit + 1e-9 * np.abs(trace).max(axis=(0, 1))).any())
