"""Data, timers and ways to run the product."""

import functools
import json
import os
import re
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
from rbm_jax.data.named import data_folder
from rbm_jax.data.options import DataOptions
from rbm_jax.jobs.config import resolve
from rbm_jax.jobs.parts import trainer_and_scorer, whole_split
from rbm_jax.maths.layout import Needs
from rbm_jax.search.scoring import Scorer
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer

WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128)
BATCH = 100
#: Each table's label column and task.
TABLES = {
    "letter": ("letter", "classification"),
    "california": ("median_house_value", "regression"),
    "concrete": ("strength", "regression"),
    "spambase": ("-1", "classification"),
    "adult": ("-1", "classification"),
    "mushrooms": ("type", "classification"),
    "titanic": ("survived", "classification"),
    "penguins": ("species", "classification"),
    "mammography": ("-1", "classification"),
}
ROUNDS = 5
# OpenBLAS keeps a core spinning for 0.1 s after its last product, which the next case would pay for.
_PAUSE_SECONDS = 0.25


@functools.cache
def dataset(name: str = "mnist") -> Dataset:
    return load(DataOptions(data=name), Needs("auto"))


def arrays(name: str, with_test: bool = False) -> dict[str, Any]:
    """Returns a named data set as the library's arguments."""
    data = dataset(name)
    assert data.test and data.schema.image_shape
    train, test = (rows.raw().reshape(-1, *data.schema.image_shape) for rows in (data.train, data.test))
    given = {"inputs": train, "labels": data.train.targets, "groups": data.train.groups, "scale": True}
    return given | ({"test": (test, data.test.targets)} if with_test else {})


def table(name: str) -> list[str]:
    """Returns the flags that read a table's training and test files, from tables/ in the data folder."""
    test, train = sorted((data_folder(None) / "tables").glob(f"{name}.*"))
    label, task = TABLES[name]
    return [f"--data={train}", f"--test_data={test}", f"--label_column={label}", f"--task={task}"]


def sweep_parts(data: Dataset, **settings: Any) -> tuple[Trainer, Scorer, Split]:
    """Returns what a sweep on all the training rows works with."""
    config = resolve("sweep", data, settings)
    split = whole_split(config, data)
    return *trainer_and_scorer(config, split, Runtime(config.execution)), split


def training(trainer: Trainer, split: Split, widths: Sequence[int], num_seeds: int = 1) -> Callable[[], Any]:
    """Returns a function that trains these widths from scratch, as a sweep does, without scoring them."""
    candidates = [trainer.candidate(width, seed) for seed in range(num_seeds) for width in widths]

    def run() -> Any:
        trainer.runtime.journal.write({}, drop=["run"])
        return list(zip(candidates, trainer.fit("run", split, candidates), strict=True))

    return run


def epoch(data: Dataset, num_seeds: int = 1, **settings: Any) -> Callable[[], Any]:
    """Returns a function that trains one epoch of the reference widths."""
    trainer, _, split = sweep_parts(data, epochs=1, **settings)
    return training(trainer, split, WIDTHS, num_seeds)


def seconds(function: Callable[[], Any]) -> float:
    time.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def steady_seconds(functions: dict[str, Callable[[], Any]], num_rounds: int = ROUNDS) -> dict[str, float]:
    """Returns median times. The functions take turns, so that a slow spell of the machine hits them all."""
    rounds = [{name: seconds(function) for name, function in functions.items()} for _ in range(num_rounds)]
    return {name: statistics.median(times[name] for times in rounds) for name in functions}


def command(*arguments: str, cold: bool = False, checkout: str | None = None) -> dict[str, Any]:
    """Runs a command in a new process, on the code in `checkout` if given. Returns its results and "seconds"."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"} if cold else {})
        environment |= {"PYTHONPATH": checkout} if checkout else {}
        line = [sys.executable, "-m", "rbm_jax", *arguments, f"--workdir={folder}/run"]
        start = time.perf_counter()
        process = subprocess.run(line, env=environment, cwd=checkout, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return {"seconds": time.perf_counter() - start} | json.loads(Path(folder, "run/results.json").read_text())


def peak_gb() -> float:
    """Reads this process's own peak. getrusage's would include its parent's at the fork."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
