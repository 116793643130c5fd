"""Reads files, gzipped or not, within the size limit."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from rbm_jax.data import limits
from rbm_jax.errors import Error

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 22
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le", "utf_16_be"]
# Whole words of accented letters, the bytes that start Japanese kana, or what UTF-8 makes of one letter.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\x82\x83]|[\xc2\xc3][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}")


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
        size = 0 if isinstance(stream, gzip.GzipFile) else stream.seek(0, io.SEEK_END)
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            limits.check_bytes(size, limits.MAX_FILE_BYTES, str(path))
        limits.check_memory(2 * size, str(path))
        stream.seek(0)
        return stream.read(size)


def read_text(path: Path, encoding: str | None) -> tuple[bytes, str, tuple[str, ...]]:
    """Returns the text in UTF-8, a note on its encoding, and a warning if other encodings would look the same."""
    content = read_bytes(path)
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode(), f"Read {encoding} text.", ()
        except UnicodeError as error:
            raise Error(f"{path} is not {encoding} text ({error}). Check --encoding.") from None
    if content.isascii() and b"\0" not in content[:40]:  # Nothing to convert, so a large file is not copied.
        return content.rstrip(b"\x1a"), "Read ASCII text.", ()
    import charset_normalizer

    # Its own ranking is made for prose, and would take some short UTF-8 tables for cp1252.
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    tables = [m for m in matches if "\0" not in str(m)[:40] and (m.encoding == "utf_8" or re.search("[\r\n]", str(m)))]
    match = min(tables, key=lambda m: _ENCODINGS.index(m.encoding), default=None)
    is_western = match is not None and match.encoding == "cp1252"
    if match is None or (is_western and _NOT_WESTERN.search(content)):
        raise Error(
            f"{path} is not text in UTF-8, UTF-16 or cp1252, or has a damaged byte. "
            "Name its encoding, as in --encoding=cp1251 or --encoding=shift_jis, or save it as UTF-8."
        )
    text, name = str(match).removeprefix("\ufeff").rstrip("\x1a"), match.encoding.replace("utf_", "UTF-")
    word = is_western and re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)
    doubts = (
        (f"{path.name} is read as cp1252, as in {word.group()!r}. If that is wrong, set --encoding.",) if word else ()
    )
    return text.encode(), f"Read {name} text.", doubts


def find(folder: Path, name: str) -> Path | None:
    """Returns the file `name` or `name.gz` in a folder."""
    try:
        return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)
    except OSError as error:
        raise Error(f"Cannot read {folder}: {error.strerror}.") from None
