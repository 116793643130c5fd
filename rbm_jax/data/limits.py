"""The largest inputs that the readers accept."""

import psutil

from rbm_jax.errors import Error

MAX_FILE_BYTES = 1 << 30  # A table, IDX or letter.data file, decompressed.
MAX_ARRAY_BYTES = 8 << 30  # Arrays held in memory: an NPZ file or a TFDS data set.
MAX_TABLE_LINES = 10_000_000
MAX_TABLE_CELLS = 200_000_000
MAX_FEATURES = 1_000_000
MAX_CLASSES = 100_000
MAX_LABEL_LENGTH = 1000
MAX_LEVELS = 100  # Of one column. The rarer ones are pooled.


def check_bytes(size: int, limit: int, origin: str) -> None:
    if size > limit:
        raise Error(
            f"{origin} holds more than the limit of {limit / 2**30:g} GiB. "
            "Use fewer rows, or save them as a plain NPY file, which is read from disk as needed."
        )


def check_table(rows: int, columns: int, origin: str) -> None:
    sizes = {
        "lines": (rows, MAX_TABLE_LINES),
        "columns": (columns, MAX_FEATURES),
        "cells": (rows * columns, MAX_TABLE_CELLS),
    }
    for what, (count, limit) in sizes.items():
        if count > limit:
            raise Error(f"{origin} has {count:,} {what}; the limit is {limit:,}. Save it as NPZ or NPY.")


def check_memory(size: int, origin: str) -> None:
    if size > psutil.virtual_memory().available:
        raise too_large(size, origin)


def too_large(size: int, origin: str) -> Error:
    return Error(
        f"There is not enough memory to read {origin}, which holds {size / 1e6:,.1f} MB. "
        "Use fewer rows, or save them as a plain NPY file, which is read from disk as needed."
    )
