"""The largest inputs that the readers accept."""

from rbm_jax.errors import Error

MAX_FILE_BYTES = 1 << 30  # A table, IDX or letter.data file, decompressed.
MAX_ARRAY_BYTES = 8 << 30  # Arrays held in memory: an NPZ file or a TFDS data set.
MAX_TABLE_LINES = 10_000_000
MAX_TABLE_CELLS = 200_000_000
MAX_FEATURES = 1_000_000
MAX_CLASSES = 100_000
MAX_LABEL_LENGTH = 1000


def check_bytes(size: int, limit: int, origin: str) -> None:
    if size > limit:
        raise Error(
            f"{origin} holds more than the limit of {limit / 2**30:g} GiB. "
            "Use fewer rows, or save them as a plain NPY file, which is read from disk as needed."
        )
