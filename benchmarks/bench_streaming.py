"""lm on tables that are streamed from Parquet and CSV, and on a Dask cluster.

    python benchmarks/bench_streaming.py [ROWS] [parquet] [memory] [csv] [dask]

The table has a response, ten numeric predictors and a factor of 20 levels. It is written to a temporary
folder, and takes 2.5 GB there at the default of 30,000,000 rows.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import alternating, best_time, report

import abline as ab

PREDICTORS = [f"x{k}" for k in range(1, 11)]
FORMULA = f"y ~ {' + '.join(PREDICTORS)} + g"
FILE_ROWS, CSV_SHARE, DASK_SHARE = 1_000_000, 10, 3
PEAK = """
import resource, sys, abline as ab
fit = ab.lm(sys.argv[1], sys.argv[2])
if len(sys.argv) > 3:
    fit.check()
# Linux counts the parent's peak in ru_maxrss, so its own figure is read where there is one.
try:
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
except OSError:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def table(rows, seed):
    random = np.random.default_rng(seed)
    x, group = random.normal(size=(10, rows)), random.integers(0, 20, rows)
    y = np.linspace(-1, 1, 10) @ x + group / 10 + random.normal(size=rows)
    levels = pl.Series([f"group {k:02}" for k in range(20)])
    return pl.DataFrame({"y": y, **dict(zip(PREDICTORS, x, strict=True)), "g": levels.gather(group)})


def write(folder, rows):
    """One file of all the rows, made from parts that are then deleted."""
    parts = [folder / f"part{seed}.parquet" for seed in range(max(rows // FILE_ROWS, 1))]
    for seed, path in enumerate(parts):
        table(min(rows, FILE_ROWS), seed).write_parquet(path, compression="uncompressed")
    pl.scan_parquet(parts).sink_parquet(folder / "table.parquet")
    for path in parts:
        path.unlink()
    return folder / "table.parquet"


def scan(frame):
    """Every value of every column is decoded, and nothing is kept."""
    frame.select(pl.exclude("g").sum(), pl.col("g").str.len_bytes().sum()).collect(engine="streaming")


def against_scan(work, path, lazy, target=None):
    ours, theirs = alternating(lambda: ab.lm(FORMULA, path), lambda: scan(lazy(path)))
    report(work, ours, "polars' scan", theirs, target)


def peak(path, *more):
    command = [sys.executable, "-c", PEAK, FORMULA, str(path), *more]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1e6


def memory(path, rows):
    for copy in range(3):
        path.with_name(f"copy{copy}{path.suffix}").hardlink_to(path)
    once, thrice = peak(path), peak(path.with_name(f"copy*{path.suffix}"))
    verdict = "met" if thrice < min(1000, 1.2 * once) else "MISSED"
    print(f"Peak memory: {once:.0f} MB at {rows:,} rows, {thrice:.0f} MB at three times (target: {verdict})")


def cluster(path, rows):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    part = path.with_name("dask.parquet")
    pl.scan_parquet(path).head(rows).sink_parquet(part, row_group_size=FILE_ROWS // 2)
    times = []
    for workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, **options) as machines, Client(machines):
            times.append(best_time(lambda: ab.lm(FORMULA, dd.read_parquet(part, split_row_groups=True)), 1))
    report(f"lm on two Dask workers, {rows:,} rows", times[1], "on one", times[0])


def main(arguments):
    rows = next((int(argument) for argument in arguments if argument.isdigit()), 30_000_000)
    chosen = [word for word in arguments if not word.isdigit()] or ["parquet", "memory", "csv", "dask"]
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder), rows)
        if "parquet" in chosen:
            against_scan(f"lm from Parquet, {rows:,} rows", path, pl.scan_parquet, 0.7)
        if "memory" in chosen:
            memory(path, rows)
        if "csv" in chosen:
            text = path.with_suffix(".csv")
            pl.scan_parquet(path).head(rows // CSV_SHARE).sink_csv(text)
            against_scan(f"lm from CSV, {rows // CSV_SHARE:,} rows", text, pl.scan_csv, 0.5)
            if "memory" in chosen:
                memory(text, rows // CSV_SHARE)
        if "dask" in chosen:
            cluster(path, rows // DASK_SHARE)


if __name__ == "__main__":
    main(sys.argv[1:])
