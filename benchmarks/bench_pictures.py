"""A report and a scatterplot matrix, in CPU time.

Given the `src` folder of another version, it also times that one, in alternating runs.
"""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import regression_data, report

import abline as ab

WORKS = ("A report of 500 x 5", "pairs of 500 x 20")
RUNS = 5


def times():
    fit, wide = ab.lm("y ~ .", regression_data(500, 5)), regression_data(500, 19)
    fit.plot().savefig(io.BytesIO())  # loads Matplotlib and its fonts
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        fit.report(Path(folder) / "report.html")
    between = time.process_time()
    ab.pairs(wide, list(wide)).plot().savefig(io.BytesIO())
    return between - start, time.process_time() - between


def times_of(source):
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, __file__, "--once"]
    return [float(word) for word in subprocess.check_output(command, env=environment).split()]


if __name__ == "__main__":
    if sys.argv[1:] == ["--once"]:
        print(*times())
    elif sys.argv[1:]:
        runs = [(times_of(Path(ab.__file__).parents[1]), times_of(sys.argv[1])) for _ in range(RUNS)]
        for k, work in enumerate(WORKS):
            ours, theirs = (statistics.median(run[side][k] for run in runs) for side in (0, 1))
            report(work, ours, "the other version", theirs, target=4)
    else:
        for work, seconds in zip(WORKS, times(), strict=True):
            print(f"{work}: abline {seconds:.3g} s")
