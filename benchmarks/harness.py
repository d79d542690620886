"""Timing abline beside its peers. Each time is from several runs, after one to warm up."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def best_time(work, runs=3):
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def alternating(ours, theirs, runs=5):
    """The median time of each. They take turns, so that a slow spell of the machine falls on both."""
    times = np.empty((runs + 1, 2))
    for run, side in np.ndindex(times.shape):
        time.sleep(0.3)  # BLAS threads spin for a while after their work, and would slow the other side
        start = time.perf_counter()
        (ours, theirs)[side]()
        times[run, side] = time.perf_counter() - start
    return np.median(times[1:], axis=0)


def r_time(expression, data, setup="", runs=3):
    """The same for an R expression, in which `d` is the data. RSCRIPT names R if it is not on the PATH."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "d.csv"
        data.to_csv(path, index=False)
        script = f"""
            d <- data.table::fread("{path.as_posix()}", stringsAsFactors = TRUE, data.table = FALSE)
            suppressMessages({{ {setup} }})
            cat(min(replicate({runs}, system.time({{ {expression} }})[["elapsed"]])))
        """
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", script]
        return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])


def report(work, ours, peer, theirs, target=None):
    """One line: both times, how many times faster abline is, and whether that meets the target."""
    ratio = theirs / ours
    verdict = "" if target is None else f" (target {target:g}x: {'met' if ratio >= target else 'MISSED'})"
    print(f"{work}: abline {ours:.3g} s, {peer} {theirs:.3g} s, {ratio:.3g}x{verdict}", flush=True)


def regression_data(rows, columns, seed=0):
    """Independent normal predictors x1, x2, ..., normal slopes and unit noise."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows))
    y = random.normal(size=columns) @ x + random.normal(size=rows)
    return pd.DataFrame({"y": y} | {f"x{k + 1}": column for k, column in enumerate(x)})
