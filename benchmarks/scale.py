"""How time and memory grow with the rows and with the models."""

import concurrent.futures
import contextlib
import dataclasses
import io
import multiprocessing
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.common import WIDTHS, dataset, epoch, peak_gb, row, seconds
from rbm_jax.commands.main import execute
from rbm_jax.maths.rows import Rows


def _measure(copies: int, num_seeds: int) -> tuple[float, float]:
    data = dataset()
    table = np.tile(data.train.raw(), (copies, 1))
    rows = Rows(table, np.arange(len(table)), np.zeros(len(table), np.int32), scaling=data.train.scaling)
    run = epoch(dataclasses.replace(data, train=rows), num_seeds)
    run()  # Compiles.
    return seconds(run), peak_gb()


def _whole_sweep() -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        if execute(["sweep", "--data=mnist", f"--workdir={folder}"]):
            raise RuntimeError("The sweep failed.")
    return peak_gb()


def _in_new_process(function: Callable[..., Any], *arguments: int) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def tenfold() -> None:
    """An epoch of eight widths at ten times the rows and ten times the models, each in a new process. Needs Linux."""
    row("rows", "models", "seconds", "peak GB", "time ratio", "memory ratio")
    base = None
    for copies, num_seeds in ((1, 1), (10, 1), (1, 10)):
        time, memory = _in_new_process(_measure, copies, num_seeds)
        base = base or (time, memory)
        row(60_000 * copies, len(WIDTHS) * num_seeds, time, memory, time / base[0], memory / base[1])
    row("peak GB of `sweep --data=mnist`", _in_new_process(_whole_sweep))
