"""Reads the IDX files in which MNIST and its relatives come."""

import math
from pathlib import Path

import numpy as np

from rbm_jax.data import files, limits
from rbm_jax.data.source import Source, array_part
from rbm_jax.errors import Error

FILE_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_RANK = 8


def read_idx_folder(folder: Path) -> Source:
    # Some unpacking tools leave "train-images.idx3-ubyte".
    found = [files.find(folder, name) or files.find(folder, name.replace("-idx", ".idx")) for name in FILE_NAMES]
    if missing := [name for name, path in zip(FILE_NAMES, found, strict=True) if path is None]:
        raise Error(
            f"The folder {folder} lacks the IDX files {', '.join(missing)} (gzipped or not). "
            "Add them, or give --data a file."
        )
    return read_idx_files([path for path in found if path])


def read_idx_files(paths: list[Path]) -> Source:
    """Reads four files, in the order of FILE_NAMES."""
    train, test = (
        array_part(str(images), _read_array(images), _read_array(labels)) for images, labels in (paths[:2], paths[2:])
    )
    return Source(train, test, ("Read four IDX files: train holds the training rows and t10k the test rows.",))


def _read_array(path: Path) -> np.ndarray:
    head = files.first_bytes(path, 4 + 4 * _MAX_RANK)
    rank = head[3] if len(head) > 3 else 0
    start = 4 + 4 * rank
    if not rank or len(head) < start or head[:2] != b"\0\0" or head[2] not in _DTYPES:
        raise Error(f"{path} is not an IDX file. Get a new copy.")
    dtype, shape = np.dtype(_DTYPES[head[2]]), np.frombuffer(head[4:start], ">u4").tolist()
    promised = math.prod(shape) * dtype.itemsize
    limits.check_bytes(promised, limits.MAX_FILE_BYTES, f"By its header, {path}")
    content = files.read_bytes(path)
    if not promised or len(content) - start != promised:
        raise Error(
            f"{path} is damaged: its header promises {promised:,} bytes, "
            f"but it holds {len(content) - start:,}. Get a new copy."
        )
    return np.frombuffer(content, dtype, offset=start).reshape(shape)
