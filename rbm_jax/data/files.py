"""Reads files, gzipped or not, within the size limit, and writes cached ones whole or not at all."""

import contextlib
import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from rbm_jax.data import limits
from rbm_jax.errors import Error

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 22


@contextlib.contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    """Yields the file's decompressed content, and names the file in any failure to read it."""
    try:
        with path.open("rb") as file:
            if not file.peek(2).startswith(_GZIP_MAGIC):
                yield file
                return
            with gzip.GzipFile(fileobj=file) as stream:
                yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Error(f"{path} is damaged or cut short ({error}). Get a new copy.") from None
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror or error}.") from None


def first_bytes(path: Path, count: int) -> bytes:
    with opened(path) as stream:
        return stream.read(count)


def read_bytes(path: Path) -> bytes:
    with opened(path) as stream:
        limits.check_bytes(path.stat().st_size, limits.MAX_FILE_BYTES, str(path))
        # Measure first, so that a gzip bomb is refused without being held in memory.
        size = 0
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            limits.check_bytes(size, limits.MAX_FILE_BYTES, str(path))
        stream.seek(0)
        return stream.read(size)


def find(folder: Path, name: str) -> Path | None:
    """Returns the file `name` or `name.gz` in a folder."""
    try:
        return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)
    except OSError as error:
        raise Error(f"Cannot read {folder}: {error.strerror}.") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)
