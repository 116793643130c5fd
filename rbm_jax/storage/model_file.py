"""model.npz: plain arrays, a format version and a JSON description. Nothing in it is pickled."""

import dataclasses
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from rbm_jax.errors import Error
from rbm_jax.storage.files import check_version, write_atomically

FORMAT_VERSION = 2
MODEL_FILE = "model.npz"


@dataclasses.dataclass(frozen=True)
class ArrayReader:
    """Hands out a file's arrays, once they are checked."""

    arrays: dict[str, np.ndarray]

    def __call__(self, name: str, *shape: int | None, kind: str = "f") -> Any:
        """None in `shape` is any size."""
        array = self.arrays[name]
        fits = all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=False))
        if not (fits and array.ndim == len(shape) and array.size and array.dtype.kind == kind):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array


def model_path(path: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(path))
    return path / MODEL_FILE if path.is_dir() else path


def write_model(path: Path, arrays: dict[str, Any], metadata: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, format_version=FORMAT_VERSION, metadata=json.dumps(metadata), allow_pickle=False, **arrays)
    write_atomically(path, buffer.getvalue())


def read_model(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    if not path.is_file():
        raise Error(f"There is no model at {path}. Name the folder of a finished run that selected a width.")
    # A damaged zip or array header can raise almost anything.
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            check_version(path, archive["format_version"].item(), FORMAT_VERSION)
            arrays = {name: archive[name] for name in archive.files}
        return arrays, json.loads(arrays["metadata"].item())
    except Error:
        raise
    except Exception as error:
        raise damaged_model(path, str(error)) from None


def damaged_model(path: Path, reason: str) -> Error:
    return Error(f"{path} is damaged, or is not an rbm_jax model ({reason}). Copy or train it again.")
