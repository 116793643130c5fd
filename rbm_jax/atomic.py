"""Writes a file whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from rbm_jax.errors import Error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, with the same suffix, which takes the place of `path` only if the block succeeds."""
    draft = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}. Earlier files are intact.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
