"""Keeps a run's records in Orbax checkpoints.

A run has hundreds of small arrays, and Orbax pays for each one. So they are packed into one buffer,
with a JSON index that also holds the rest of the records and a checksum.
"""

import json
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rbm_jax.errors import Error
from rbm_jax.storage.files import NewerFormatError, check_version

FORMAT_VERSION = 1
_KEPT = 2


def _pack(records: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    buffer = bytearray(1)  # Orbax refuses an empty array.

    def stow(value: Any) -> dict[str, Any]:
        array, start = np.asarray(value), len(buffer)
        buffer.extend(array.tobytes())
        return {"__array__": [array.dtype.name, array.shape, start, len(buffer)]}

    tree = json.dumps(records, default=stow)
    index = {
        "format_version": FORMAT_VERSION,
        "tree": tree,
        "crc32": zlib.crc32(buffer, zlib.crc32(tree.encode())),
    }
    return np.frombuffer(buffer, np.uint8), index


def _unpack(buffer: np.ndarray, index: dict[str, Any]) -> dict[str, Any]:
    if zlib.crc32(buffer.data, zlib.crc32(index["tree"].encode())) != index["crc32"]:
        raise ValueError("its checksum is wrong")

    def fetch(node: dict[str, Any]) -> Any:
        if "__array__" not in node:
            return node
        dtype, shape, start, stop = node["__array__"]
        return buffer[start:stop].copy().view(dtype).reshape(shape)

    return json.loads(index["tree"], object_hook=fetch)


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

    def save(self, records: dict[str, Any]) -> None:
        args, checkpointer = self._orbax()
        buffer, index = _pack(records)
        earlier = self._saved()
        path = self._folder / str(int(earlier[0].name) + 1 if earlier else 1)
        try:
            self._folder.mkdir(exist_ok=True)
            content = args.Composite(arrays=args.StandardSave({"bytes": buffer}), index=args.JsonSave(index))
            checkpointer.save(path, args=content)
        except (OSError, ValueError) as error:
            reason = str(error).splitlines()[0][:200]
            raise Error(f"Cannot write a checkpoint in {self._folder}: {reason}. Earlier ones are intact.") from None
        for old in earlier[_KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)

    def load(self, warn: Callable[[str], None]) -> dict[str, Any]:
        """Returns the newest sound checkpoint's records, or none. Damaged ones are set aside."""
        for path in self._saved():
            args, checkpointer = self._orbax()
            try:
                index = checkpointer.restore(path, args=args.Composite(index=args.JsonRestore()))["index"]
                check_version(path, index["format_version"], FORMAT_VERSION)
                arrays = checkpointer.restore(path, args=args.Composite(arrays=args.StandardRestore()))["arrays"]
                return _unpack(np.asarray(arrays["bytes"]), index)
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
