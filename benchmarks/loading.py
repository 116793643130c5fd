"""How fast tables load, and how that grows with their size."""

import concurrent.futures
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.common import peak_gb, row
from rbm_jax.data.load import load
from rbm_jax.data.options import DataOptions
from rbm_jax.maths.layout import Needs

_CASES = (
    ("numbers", 100_000, 50),
    ("numbers", 1_000_000, 50),
    ("numbers", 100_000, 500),
    ("counts", 1_000_000, 50),
    ("mixed", 100_000, 50),
    ("mixed", 1_000_000, 50),
    ("numbers", 200, 20_000),
    ("numbers", 200, 200_000),
)


def _write(path: Path, kind: str, rows: int, columns: int) -> None:
    """`mixed` has a fifth of its columns as words, and 2% of its cells empty."""
    rng, table = np.random.default_rng(0), {}
    if columns > rows:
        values = np.column_stack([rng.normal(size=(rows, columns - 1)), rng.integers(2, size=rows)])
        header = ",".join([*(f"c{column}" for column in range(columns - 1)), "label"])
        np.savetxt(path, values, "%.3f", ",", header=header, comments="")
        return
    for column in range(columns - 1):
        values = rng.integers(100, size=rows) if kind == "counts" else rng.normal(size=rows).round(6)
        if kind == "mixed" and column % 5 == 0:
            values = np.array([f"level {n}" for n in range(10)])[rng.integers(10, size=rows)]
        table[f"c{column}"] = pa.array(values, mask=rng.random(rows) < 0.02 if kind == "mixed" else None)
    table["label"] = pa.array(rng.integers(2, size=rows))
    csv.write_csv(pa.table(table), path, csv.WriteOptions(quoting_style="none"))


def _measure(reader: str, path: Path) -> tuple[float, float, float]:
    """Returns the seconds, the CPU seconds and the rise in peak memory in GB, of a fresh process."""
    small = path.with_name("small.csv")

    def read(file: Path) -> object:
        return pd.read_csv(file) if reader == "pandas" else load(DataOptions(data=str(file)), Needs())

    read(small)  # Imports are not timed.
    before, start, cpu = peak_gb(), time.perf_counter(), time.process_time()
    read(path)
    return time.perf_counter() - start, time.process_time() - cpu, peak_gb() - before


def against_pandas() -> None:
    """Loading a CSV file, with its split and its encoder, beside pandas.read_csv."""
    row("cells", "rows", "columns", "MB", "seconds", "CPU seconds", "peak GB", "pandas: seconds", "CPU", "GB")
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ProcessPoolExecutor(1, **fresh) as pool:  # type: ignore[call-overload]
        path = Path(folder, "table.csv")
        _write(path.with_name("small.csv"), "mixed", 100, 10)
        for kind, rows, columns in _CASES:
            pool.submit(_write, path, kind, rows, columns).result()
            readers = ["ours", "pandas"][: 1 + (rows == 1_000_000)]
            rounds = [[pool.submit(_measure, reader, path).result() for reader in readers] for _ in range(3)]
            figures = np.median(rounds, 0).ravel()
            row(kind, rows, columns, round(path.stat().st_size / 1e6), *figures)
