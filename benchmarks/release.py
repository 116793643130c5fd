"""Today's code beside the last release's, which comes from this repository's history."""

import contextlib
import functools
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import command, dataset, epoch, row, steady_seconds

RELEASE = "70cbab8"
_SWEEPS = {"RBM sweep": "rbm paper", "MLP sweep": "mlp tuned"}
# Runs on the release's code, and trains an epoch for each line that it reads.
_SERVER = """
import functools, sys
from benchmarks.common import WIDTHS, dataset, job, training
prepared = functools.cache(lambda model, recipe: training(job(dataset(), epochs=1, model=model, recipe=recipe), WIDTHS))
for line in sys.stdin:
    prepared(*line.split())()
    print(flush=True)
"""


@contextlib.contextmanager
def _released_sweeps(checkout: str) -> Iterator[Callable[[str], None]]:
    line, pipe = [sys.executable, "-c", _SERVER], subprocess.PIPE
    environment = os.environ | {"PYTHONPATH": checkout}
    with subprocess.Popen(line, cwd=checkout, env=environment, stdin=pipe, stdout=pipe, text=True) as server:

        def run(case: str) -> None:
            print(case, file=server.stdin, flush=True)
            if not (server.stdout and server.stdout.readline()):
                raise RuntimeError("The release's sweep failed.")

        yield run


def _compare(name: str, old: Callable[[], object], new: Callable[[], object], num_rounds: int) -> None:
    before, now = steady_seconds({"old": old, "new": new}, num_rounds).values()
    row(name, before, now, now / before)


def side_by_side() -> None:
    """The two sweeps, and cold runs of `choose`, beside the last release."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parent.parent)
    row("case", "release, s", "now, s", "ratio")
    with tempfile.TemporaryDirectory() as checkout, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(checkout, filter="data")
        with _released_sweeps(checkout) as released:
            for name, case in _SWEEPS.items():
                model, recipe = case.split()
                _compare(name, functools.partial(released, case), epoch(dataset(), model=model, recipe=recipe), 7)
        for data, num_rounds in (("digits", 5), ("mnist", 2)):
            choose = functools.partial(command, "choose", f"--data={data}", cold=True)
            _compare(f"choose on {data}", functools.partial(choose, checkout=checkout), choose, num_rounds)
