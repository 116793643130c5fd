"""Writes and reads JSON and CSV files, and checks format versions."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rbm_jax.atomic import replacing
from rbm_jax.errors import Error

# What a spreadsheet would run as a formula. Signed numbers and a lone sign are harmless.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?!$|[\d.]+([eE][+-]?\d+)?$)")


class NewerFormatError(Error):
    pass


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def read_json(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise Error(f"{path} is damaged ({error}). Restore it, or use another --workdir.") from None
    check_version(path, version, newest_version)
    return content


def check_version(path: Path, version: Any, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise Error(f"{path} is damaged: its format version is {version!r}. Copy it again.")
    if version > newest:
        raise NewerFormatError(
            f"{path} has format version {version}, and this release reads up to {newest}. Upgrade rbm-jax."
        )


def looks_like_formula(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_FORMULA.match(cell))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that looks like a formula gets a leading apostrophe, which spreadsheets take to mean text."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow([f"'{cell}" if looks_like_formula(cell) else cell for cell in row])
    write_atomically(path, text.getvalue().encode())
