"""Data, timers and ways to run the product."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from rbm_jax.data.dataset import Dataset
from rbm_jax.data.load import load
from rbm_jax.data.options import DataOptions
from rbm_jax.jobs.config import resolve
from rbm_jax.jobs.job import Job
from rbm_jax.training.runtime import Runtime

WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128)
BATCH = 100
ROUNDS = 5
# OpenBLAS keeps a core spinning for 0.1 s after its last product, which the next case would pay for.
_PAUSE_SECONDS = 0.25


@functools.cache
def dataset(name: str = "mnist") -> Dataset:
    return load(DataOptions(data=name), clip=True)


def arrays(name: str, with_test: bool = False) -> dict[str, Any]:
    """Returns a named data set as the library's arguments."""
    data = dataset(name)
    assert data.test and data.schema.image_shape
    train, test = (rows.raw().reshape(-1, *data.schema.image_shape) for rows in (data.train, data.test))
    given = {"inputs": train, "labels": data.train.targets, "groups": data.train.groups, "scale": True}
    return given | ({"test": (test, data.test.targets)} if with_test else {})


def job(data: Dataset, **settings: Any) -> Job:
    config = resolve("sweep", data, settings)
    return Job(config, [data], Runtime(config.execution))


def training(job: Job, widths: Sequence[int], num_seeds: int = 1) -> Callable[[], Any]:
    """Returns a function that trains these widths from scratch, as a sweep does, without scoring them."""
    split, seeds = job.test_split, [seed for seed in range(num_seeds) for _ in widths]

    def run() -> Any:
        job.runtime.journal.write({}, drop=["run"])
        return job.trainer.fit("run", split, list(widths) * num_seeds, seeds)[0]

    return run


def seconds(function: Callable[[], Any]) -> float:
    time.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def steady_seconds(functions: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Returns median times. The functions take turns, so that a slow spell of the machine hits them all."""
    rounds = [{name: seconds(function) for name, function in functions.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in functions}


def command(*arguments: str, cold: bool = False) -> dict[str, Any]:
    """Runs a command in a new process. Returns its results, with its "seconds"."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"} if cold else {})
        line = [sys.executable, "-m", "rbm_jax", *arguments, f"--workdir={folder}/run"]
        start = time.perf_counter()
        process = subprocess.run(line, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return {"seconds": time.perf_counter() - start} | json.loads(Path(folder, "run/results.json").read_text())


def row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
