"""Reads NPY and NPZ files. Headers are checked before anything is allocated, and nothing is unpickled."""

import contextlib
import dataclasses
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.source import Part, Source, array_part, quoted
from rbm_jax.errors import Error

NPY_MAGIC, NPZ_MAGIC = b"\x93NUMPY", b"PK\x03\x04"
_TRAIN_KEYS = (
    ("x_train", "y_train"),
    ("train_images", "train_labels"),
    ("x", "y"),
    ("inputs", "labels"),
    ("images", "labels"),
    ("data", "target"),
    ("arr_0", "arr_1"),
)
_TEST_KEYS = (("x_test", "y_test"), ("test_images", "test_labels"))


def read_npy(path: Path, label_column: str | None) -> Source:
    """Maps the file into memory. Its labels, if any, are its first or last column."""
    with _damage_reported(path):
        with path.open("rb") as file:
            _check_header(file, path.stat().st_size, str(path))
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    note = f"Read an NPY array of shape {array.shape} and type {array.dtype}"
    if label_column is None:
        part = array_part(str(path), array)
        return Source(part, notes=(f"{note}, without labels.",))
    if array.ndim != 2 or not array.size or label_column not in ("0", "-1", str(array.shape[1] - 1)):
        raise Error(
            f"--label_column can be 0 or -1 for a two-dimensional NPY file; {path} has shape {array.shape}. "
            "Otherwise save an NPZ file with the arrays X and y."
        )
    values = array[:, 1:] if label_column == "0" else array[:, :-1]
    part = array_part(str(path), values, np.array(array[:, int(label_column)]))
    return Source(part, notes=(f"{note}, with labels in column {label_column}.",))


def read_npz(path: Path) -> Source:
    arrays = read_npz_arrays(path)
    keys = {key.lower(): key for key in arrays}
    parts: list[Part] = []
    used: list[str] = []
    notes = []
    for choices in (_TRAIN_KEYS, _TEST_KEYS) if len(arrays) != 1 else ([(*keys, "")],):
        for inputs, labels in choices:
            if inputs in keys:
                part = array_part(f"{keys[inputs]} in {path}", arrays[keys[inputs]])
                parts.append(dataclasses.replace(part, labels=arrays[keys[labels]] if labels in keys else None))
                used += [keys[key] for key in (inputs, labels) if key in keys]
                has = f"with labels from {keys[labels]}" if labels in keys else "without labels"
                notes.append(f"Read {'test ' * (len(parts) - 1)}rows from the array {keys[inputs]}, {has}.")
                break
    unused = [key for key in arrays if key not in used]
    # An unused array beside unlabelled rows is probably the labels under another name.
    if not parts or (unused and parts[0].labels is None):
        raise Error(
            f"{path} holds the arrays {quoted(arrays) or '(none)'}. Save them as X and y, "
            "as X alone, or as x_train, y_train, x_test and y_test."
        )
    if unused:
        notes.append(f"Ignored the arrays {quoted(unused)}.")
    return Source(parts[0], parts[1] if len(parts) > 1 else None, tuple(notes))


def read_npz_arrays(path: Path) -> dict[str, np.ndarray]:
    with _damage_reported(path), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if not all(member.filename.endswith(".npy") for member in members):
            raise Error(f"{path} is a zip archive, not an NPZ file or an .xlsx workbook. Unpack it, or save it as CSV.")
        limits.check_bytes(sum(member.file_size for member in members), limits.MAX_ARRAY_BYTES, str(path))
        arrays = {}
        for member in members:
            key = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                _check_header(file, member.file_size, f"{key} in {path}")
                file.seek(0)
                arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays


def _check_header(file: IO[bytes], size: int, origin: str) -> None:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise Error(
            f"{origin} holds pickled objects, which are never loaded because they can run code. "
            "Save plain arrays, for example with astype(float) or astype(str)."
        )
    promised, held = math.prod(shape) * dtype.itemsize, size - file.tell()
    if promised != held or not dtype.itemsize:
        raise Error(
            f"{origin} is damaged: its header promises {promised:,} bytes, but it holds {held:,}. Save it again."
        )


@contextlib.contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # NumPy and zipfile raise a dozen unrelated types on damaged input.
        raise Error(
            f"{path} is damaged or is not a plain NPY or NPZ file ({str(error)[:100]}). Save it again."
        ) from None
