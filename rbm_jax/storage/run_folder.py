"""A run's folder. It belongs to one run, and to one process at a time."""

import contextlib
import os
from pathlib import Path
from typing import Any

import filelock

from rbm_jax.errors import Error
from rbm_jax.storage import files
from rbm_jax.storage.checkpoints import Checkpoints
from rbm_jax.storage.model_file import MODEL_FILE

FORMAT_VERSION = 1
RESULTS_VERSION = 1
FLAGS_FILE = "run.flags"
REPORT_FILE = "report.html"
FIGURES = ("score", "measure", "learning", "examples", "filters", "samples")
_IDENTITY_FILE = "run.json"
_LOCK_FILE = ".lock"
_RESULTS_FILE = "results.json"
_TABLE_FILE = "results.csv"
_CHECKPOINTS = "checkpoints"
OWN_FILES = (
    *(_IDENTITY_FILE, _RESULTS_FILE, _TABLE_FILE, _CHECKPOINTS, MODEL_FILE, FLAGS_FILE, REPORT_FILE),
    *(f"{figure}.png" for figure in FIGURES),
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = Checkpoints(path / _CHECKPOINTS)
        self._lock = filelock.FileLock(path / _LOCK_FILE, timeout=0)
        self._created = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]

    def claim(self, identity: dict[str, Any], flagfile: str) -> dict[str, Any] | None:
        """Takes the folder for the run that `identity` describes. Returns its results if it has finished."""
        try:
            # Showing a finished run writes nothing, so it works on a read-only disk.
            if not (self.path / _RESULTS_FILE).exists():
                self.path.mkdir(parents=True, exist_ok=True)
                self._lock.acquire()
        except filelock.Timeout:
            raise Error(f"Another run is in progress in {self.path}. Wait, or use another --workdir.") from None
        except OSError as error:
            raise Error(f"Cannot use {self.path} as --workdir: {error.strerror}.") from None
        if (self.path / _IDENTITY_FILE).exists():
            self._check_same_run(identity)
        elif taken := [name for name in OWN_FILES if (self.path / name).exists()]:
            raise Error(f"{self.path} holds a {taken[0]} that is not this run's. Use another --workdir.")
        else:
            files.write_json(self.path / _IDENTITY_FILE, {"format_version": FORMAT_VERSION} | identity)
        if (self.path / _RESULTS_FILE).exists():
            return files.read_json(self.path / _RESULTS_FILE, RESULTS_VERSION)
        files.write_atomically(self.path / FLAGS_FILE, flagfile.encode())
        return None

    def _check_same_run(self, identity: dict[str, Any]) -> None:
        stored = files.read_json(self.path / _IDENTITY_FILE, FORMAT_VERSION)
        # Settings that a later release adds are not in an older folder, and do not count.
        for name, value in identity.items():
            if stored.get(name, value) != value:
                raise Error(
                    f"{self.path} holds a different run: its {name} is {stored[name]}, not {value}. "
                    "Use another --workdir."
                )

    def finish(self, results: dict[str, Any], figures: dict[str, bytes], page: str) -> None:
        """results.json comes last, because it marks the run as finished."""
        columns = [name for name in results["rows"][0] if name not in ("history", "likelihood")]
        files.write_csv(self.path / _TABLE_FILE, columns, ([row[c] for c in columns] for row in results["rows"]))
        for name, image in figures.items():
            files.write_atomically(self.path / f"{name}.png", image)
        files.write_atomically(self.path / REPORT_FILE, page.encode())
        files.write_json(self.path / _RESULTS_FILE, results)
        self.checkpoints.delete()

    def abandon(self) -> None:
        """Frees a folder in which a run stored nothing, so that the corrected command can use it."""
        if not any((self.path / name).exists() for name in (_CHECKPOINTS, MODEL_FILE, _TABLE_FILE)):
            with contextlib.suppress(OSError):
                for name in (_IDENTITY_FILE, FLAGS_FILE, _LOCK_FILE):
                    (self.path / name).unlink(missing_ok=True)
                for folder in self._created:
                    folder.rmdir()

    def release(self) -> None:
        self._lock.release()
