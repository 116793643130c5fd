"""Decides when a run saves, and turns Ctrl-C and SIGTERM into an orderly stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax

from rbm_jax.storage.checkpoints import Checkpoints
from rbm_jax.training import devices
from rbm_jax.training.journal import Records


class Stopped(KeyboardInterrupt):
    """A signal stopped the run, and it has saved."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


class CheckpointKeeper:
    def __init__(self, checkpoints: Checkpoints, seconds: float) -> None:
        self.stop_requested = False
        self.stop_signal = signal.SIGINT
        self._checkpoints, self._seconds = checkpoints, seconds
        self._last_save = time.monotonic()
        self._saving = False

    def is_due(self) -> bool:
        return time.monotonic() - self._last_save >= self._seconds

    def save(self, records: Records) -> None:
        self._saving = True
        # The others wait: a launcher such as srun kills every process once one has left.
        devices.on_first_host(lambda: self._checkpoints.save(records))
        self._last_save, self._saving = time.monotonic(), False

    def _on_signal(self, number: int, frame: Any) -> None:
        # Several processes must stop together, at the journal's next tick. One alone can stop at once.
        at_once = jax.process_count() == 1 and not self._saving and not self.stop_requested
        self.stop_requested, self.stop_signal = True, signal.Signals(number)
        if at_once:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
