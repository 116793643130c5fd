"""Progress on standard error, with the time remaining, and finished rows for a caller's function."""

import copy
import sys
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from rbm_jax.training.progress import Progress

_FORMAT = "{desc:>12}: {percentage:3.0f}%|{bar:30}| {elapsed} so far, {remaining} left"
_SECONDS_BETWEEN_LOG_LINES = 10


Callback = Callable[[dict[str, Any]], object]


class Quiet(Progress):
    def __init__(self, callback: Callback | None = None) -> None:
        self._callback = callback

    def row(self, row: dict[str, Any]) -> None:
        if self._callback is not None:
            self._callback(copy.deepcopy(row))


class ProgressBar(Quiet):
    def __init__(self, callback: Callback | None = None) -> None:
        super().__init__(callback)
        self._bar: Any = None

    def begin(self, label: str, total: int) -> None:
        self.close()
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        interval = 0.1 if live else _SECONDS_BETWEEN_LOG_LINES
        self._bar = tqdm(
            desc=label,
            total=total,
            bar_format=_FORMAT,
            file=sys.stderr,
            leave=not live,
            mininterval=interval,
            maxinterval=max(interval, 10),
            miniters=1,
        )

    def advance(self, work: int) -> None:
        self._bar.update(work)

    def skip(self, work: int) -> None:
        # Moving the last mark too keeps the skipped work out of the rate.
        self._bar.n += work
        self._bar.last_print_n += work

    def say(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
