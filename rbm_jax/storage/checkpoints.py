"""Keeps a run's records in Orbax checkpoints.

A run has hundreds of small arrays, and Orbax pays for each one. So they are packed into one buffer,
with a JSON index that also holds the rest of the records and a checksum.
"""

import contextlib
import errno
import logging
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rbm_jax.atomic import replacing
from rbm_jax.errors import Error
from rbm_jax.packing import pack, unpack
from rbm_jax.storage.files import NewerFormatError, check_version

FORMAT_VERSION = 2
_KEPT = 2
_OS_CODE = re.compile(r"os_error_code='(\w+)'")  # As TensorStore gives it.


def _checksum(tree: str, buffer: np.ndarray) -> int:
    return zlib.crc32(buffer.data, zlib.crc32(tree.encode()))


def _reason(error: Exception) -> str:
    code = found[1] if (found := _OS_CODE.search(str(error))) else getattr(error, "errno", None)
    number = int(str(code)) if str(code).isdecimal() else getattr(errno, str(code), None)
    return os.strerror(number) if number else str(error).splitlines()[0][:200]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Orbax logs a traceback for an error that it then raises, and warns of things that users cannot act on."""
    before = {logger: logger.disabled for logger in map(logging.getLogger, ("absl", "asyncio"))}
    for logger in before:
        logger.disabled = True
    try:
        yield
    finally:
        for logger, disabled in before.items():
            logger.disabled = disabled


def write_records(path: Path, records: dict[str, Any]) -> None:
    """Keeps a finished run's records in one NPZ file, which spares a short run the import of Orbax."""
    tree, buffer = pack(records)
    with replacing(path) as draft:
        np.savez(draft, format_version=FORMAT_VERSION, tree=np.frombuffer(tree.encode(), np.uint8), bytes=buffer)


def read_records(path: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            check_version(path, archive["format_version"].item(), FORMAT_VERSION)
            return unpack(archive["tree"].tobytes().decode(), archive["bytes"])
    except NewerFormatError:
        raise
    except Exception:  # A damaged zip can raise almost anything.
        warn(f"Warning: {path} is missing or damaged. Starting from the beginning.")
        return {}


class Checkpoints:
    """Only one process of a run uses this. Orbax is slow to import, so short runs never do."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def _saved(self) -> list[Path]:
        """Returns the checkpoints, newest first."""
        found = [path for path in self._folder.glob("*") if path.name.isdecimal()]
        return sorted(found, key=lambda path: -int(path.name))

    @staticmethod
    def _orbax() -> tuple[Any, Any]:
        import orbax.checkpoint as ocp

        alone = ocp.options.MultiprocessingOptions(active_processes={0} if jax.process_count() > 1 else None)
        options = ocp.CompositeOptions(multiprocessing_options=alone)
        registry = ocp.handlers.create_default_handler_registry(
            arrays=ocp.StandardCheckpointHandler(multiprocessing_options=alone),
            index=ocp.JsonCheckpointHandler(multiprocessing_options=alone),
        )
        handler = ocp.CompositeCheckpointHandler(handler_registry=registry, composite_options=options)
        return ocp.args, ocp.Checkpointer(handler, multiprocessing_options=alone)

    @_quietly()
    def save(self, records: dict[str, Any]) -> None:
        args, checkpointer = self._orbax()
        tree, buffer = pack(records)
        index = {"format_version": FORMAT_VERSION, "tree": tree, "crc32": _checksum(tree, buffer)}
        earlier = self._saved()
        path = self._folder / str(int(earlier[0].name) + 1 if earlier else 1)
        try:
            self._folder.mkdir(exist_ok=True)
            content = args.Composite(arrays=args.StandardSave({"bytes": buffer}), index=args.JsonSave(index))
            checkpointer.save(path, args=content)
        except (OSError, ValueError) as error:
            for partial in self._folder.glob(f"{path.name}.orbax*"):
                shutil.rmtree(partial, ignore_errors=True)
            reason = _reason(error)
            raise Error(f"Cannot write a checkpoint in {self._folder}: {reason}. Earlier ones are intact.") from None
        for old in earlier[_KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)

    @_quietly()
    def load(self, warn: Callable[[str], None]) -> dict[str, Any]:
        """Returns the newest sound checkpoint's records, or none. Damaged ones are set aside."""
        for path in self._saved():
            args, checkpointer = self._orbax()
            try:
                index = checkpointer.restore(path, args=args.Composite(index=args.JsonRestore()))["index"]
                check_version(path, index["format_version"], FORMAT_VERSION)
                arrays = checkpointer.restore(path, args=args.Composite(arrays=args.StandardRestore()))["arrays"]
                buffer = np.asarray(arrays["bytes"])
                if _checksum(index["tree"], buffer) != index["crc32"]:
                    raise ValueError("its checksum is wrong")
                return unpack(index["tree"], buffer)
            except NewerFormatError:
                raise
            except Exception:  # Orbax and TensorStore raise many kinds.
                aside = path.with_name(f"{path.name}.damaged")
                shutil.rmtree(aside, ignore_errors=True)
                path.rename(aside)
                instead = "Using the one before" if self._saved() else "Starting from the beginning"
                warn(f"Warning: the checkpoint {path} is damaged. {instead}.")
        return {}

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
