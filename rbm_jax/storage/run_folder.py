"""A run's folder. It belongs to one run, and to one process at a time."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from rbm_jax.errors import Error
from rbm_jax.storage import files
from rbm_jax.storage.checkpoints import Checkpoints, read_records, write_records
from rbm_jax.storage.model_file import MODEL_FILE

FORMAT_VERSION = 2
RESULTS_VERSION = 2
FLAGS_FILE = "run.flags"
REPORT_FILE = "report.html"
RESULTS_FILE = "results.json"
RECORDS_FILE = "records.npz"
UNITS_FILE = "units.csv"
FIGURES = ("score", "measure", "learning", "examples", "filters", "samples", "units", "fidelity")
_IDENTITY_FILE = "run.json"
_LOCK_FILE = ".lock"
_LEASE_FILE = ".lease"
_LEASE_SECONDS = 30.0
_TABLE_FILE = "results.csv"
_CHECKPOINTS = "checkpoints"
_WIDER = ".max_width_"
OWN_FILES = (
    *(_IDENTITY_FILE, RESULTS_FILE, _TABLE_FILE, _CHECKPOINTS, MODEL_FILE, FLAGS_FILE, REPORT_FILE),
    *(RECORDS_FILE, UNITS_FILE, *(f"{figure}.png" for figure in FIGURES)),
)


def _lock(folder: Path) -> filelock.BaseFileLock:
    """Without flock, as on some cluster disks, a killed run's lease runs out, whichever host it was on."""
    lock: filelock.BaseFileLock = filelock.FileLock(folder / _LOCK_FILE, fallback_to_soft=False)
    try:
        lock.acquire(timeout=0)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        lock = filelock.SoftFileLease(folder / _LEASE_FILE, lease_duration=_LEASE_SECONDS)
        lock.acquire(timeout=1.5 * _LEASE_SECONDS)
    return lock


def _difference(stored: dict[str, Any], identity: dict[str, Any]) -> str | None:
    # A folder made before a setting existed ran as its default does, unless it is of version 1.
    for name, value in identity.items():
        if stored.get(name, "unset" if stored["format_version"] == 1 else value) != value:
            return f"its {name} is {stored.get(name, 'unset')}, not {value}"
    return None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = Checkpoints(path / _CHECKPOINTS)
        self._lock: filelock.BaseFileLock | None = None
        self._created = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]

    def _has(self, name: str) -> bool:
        return os.path.exists(self.path / name)

    def _identity(self) -> dict[str, Any]:
        return files.read_json(self.path / _IDENTITY_FILE, FORMAT_VERSION)

    def version(self) -> int | None:
        """Returns the format version of the run that the folder belongs to, if it can be read."""
        with contextlib.suppress(Error):
            return self._identity()["format_version"]
        return None

    def results(self) -> dict[str, Any] | None:
        return files.read_json(self.path / RESULTS_FILE, RESULTS_VERSION) if self._has(RESULTS_FILE) else None

    def kept_records(self, warn: Callable[[str], None]) -> dict[str, Any]:
        return read_records(self.path / RECORDS_FILE, warn)

    def width_below(self, identity: dict[str, Any]) -> int:
        """Returns the max_width of the finished `choose` here, if raising it gives `identity`, and else 0."""
        if identity.get("command") != "choose" or self.version() in (None, 1) or not self._has(RESULTS_FILE):
            return 0
        stored = self._identity()
        width = stored.get("max_width", 0)
        return 0 if _difference(stored, identity | {"max_width": width}) or width >= identity["max_width"] else width

    def _hold(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = self._lock or _lock(self.path)
        except filelock.Timeout:
            raise Error(f"Another run is in progress in {self.path}. Wait, or use another --workdir.") from None
        except OSError as error:
            raise Error(f"Cannot use {self.path} as --workdir: {error.strerror}.") from None

    def claim(self, identity: dict[str, Any], flagfile: str) -> "RunFolder":
        """Takes the folder for the run that `identity` describes, and returns the folder to work in.

        That is this one, unless a finished `choose` goes on. It then works in a folder inside, so that the
        finished result stands until `adopt_wider` replaces it.
        """
        # Showing a finished run writes nothing, so it works on a read-only disk.
        if not self._has(RESULTS_FILE) or self.width_below(identity) or self._finished_wider():
            self._hold()
            self.adopt_wider()
        if self.width_below(identity):
            wider = RunFolder(self.path / f"{_WIDER}{identity['max_width']}")
            wider.path.mkdir(exist_ok=True)
            wider._mark(identity, flagfile)
            return wider
        self._mark(identity, flagfile)
        return self

    def _mark(self, identity: dict[str, Any], flagfile: str) -> None:
        if self._has(_IDENTITY_FILE):
            if difference := _difference(self._identity(), identity):
                raise Error(f"{self.path} holds a different run: {difference}. Use another --workdir.")
        elif taken := [name for name in OWN_FILES if self._has(name)]:
            raise Error(f"{self.path} holds a {taken[0]} that is not this run's. Use another --workdir.")
        else:
            files.write_json(self.path / _IDENTITY_FILE, {"format_version": FORMAT_VERSION} | identity)
        if not self._has(RESULTS_FILE):
            files.write_atomically(self.path / FLAGS_FILE, flagfile.encode(errors="surrogateescape"))

    def _finished_wider(self) -> list[Path]:
        return [results.parent for results in self.path.glob(f"{_WIDER}*/{RESULTS_FILE}")]

    def adopt_wider(self) -> None:
        """Moves a finished wider search's files in. Its results.json moves last, so a later call can complete this."""
        for wider in self._finished_wider():
            for file in sorted(wider.iterdir(), key=lambda file: file.name == RESULTS_FILE):
                if file.is_file():
                    file.replace(self.path / file.name)
            shutil.rmtree(wider, ignore_errors=True)

    def finish(self, results: dict[str, Any], outputs: dict[str, bytes], records: dict[str, Any] | None) -> None:
        """results.json comes last, because it marks the run as finished."""
        rows = results["rows"]
        nested = {name for row in rows for name, value in row.items() if isinstance(value, list | dict)}
        columns = list(dict.fromkeys(name for row in rows for name in row if name not in nested))
        files.write_csv(self.path / _TABLE_FILE, columns, ([row.get(name) for name in columns] for row in rows))
        for name, content in outputs.items():
            files.write_atomically(self.path / name, content)
        if records is not None:
            write_records(self.path / RECORDS_FILE, records)
        files.write_json(self.path / RESULTS_FILE, results)
        self.checkpoints.delete()

    def abandon(self) -> None:
        """Frees a folder in which a run stored nothing, so that the corrected command can use it."""
        with contextlib.suppress(OSError):
            (self.path / _CHECKPOINTS).rmdir()
        if not any(map(self._has, (_CHECKPOINTS, MODEL_FILE, _TABLE_FILE))):
            with contextlib.suppress(OSError):
                for name in (_IDENTITY_FILE, FLAGS_FILE, _LOCK_FILE):
                    (self.path / name).unlink(missing_ok=True)
                for folder in self._created:
                    folder.rmdir()

    def close(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None
