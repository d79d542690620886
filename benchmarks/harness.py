"""Timing abline beside its peers. Each time is from several runs, after one to warm up."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Case:
    """Work to time in two versions of abline.

    Attributes:
        prepare: Makes the data and warms up, untimed, and returns the function to time.
        other_once: Whether the other version is so slow that it is timed only once.
    """

    title: str
    prepare: Callable[[], Callable[[], object]]
    target: float
    other_once: bool = False


def beside_version(cases):
    """The command line of a script that times its named cases, alone or beside another version's source."""
    parser = argparse.ArgumentParser(description="Median times of alternating runs, in a process each.")
    parser.add_argument("source", nargs="?", type=Path, help="the src folder of another version")
    parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for when the cores are busy")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.source and not (options.source / "abline").is_dir():
        parser.error(f"{options.source} has no folder abline")
    own_source = Path(importlib.util.find_spec("abline").origin).parents[1]

    def seconds(name, source):
        command = [sys.executable, sys.argv[0], "--child", "--only", name]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)})
        wall, cpu = map(float, printed.split()[-2:])
        return cpu if options.cpu else wall

    for name in options.only:
        case, ours, theirs = cases[name], [], []
        if options.child:
            work = case.prepare()
            wall, cpu = time.perf_counter(), time.process_time()
            work()
            print(time.perf_counter() - wall, time.process_time() - cpu)
            continue
        for _ in range(options.runs):
            ours.append(seconds(name, own_source))
            if options.source and not (case.other_once and theirs):
                theirs.append(seconds(name, options.source))
        if theirs:
            peer = "the other version (timed once)" if case.other_once else "the other version"
            report(case.title, np.median(ours), peer, np.median(theirs), case.target)
        else:
            print(f"{case.title}: abline {np.median(ours):.3g} s", flush=True)


def regression_data(rows, columns, seed=0):
    """Independent normal predictors x1, x2, ..., normal slopes and unit noise."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows))
    y = random.normal(size=columns) @ x + random.normal(size=rows)
    return pd.DataFrame({"y": y} | {f"x{k + 1}": column for k, column in enumerate(x)})
