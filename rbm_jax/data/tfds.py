"""Reads a TensorFlow Datasets set once, and keeps it as arrays."""

import contextlib
import hashlib
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from rbm_jax.atomic import replacing
from rbm_jax.data import limits
from rbm_jax.data.named import data_folder, user_cache
from rbm_jax.data.numpy_files import read_npz_arrays
from rbm_jax.data.source import Source, array_part, quoted
from rbm_jax.errors import Error

PREFIX = "tfds:"
_CACHE_FORMAT = 1
_INSTALL = "Install it with: pip install 'rbm-jax[tensorflow]'"


def read_tfds(name: str, data_dir: str | None) -> Source:
    origin, folder = PREFIX + name, data_folder(data_dir)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # TFDS prints its progress.
            builder = _prepared_builder(name, folder)
        keys, splits = _supervised_keys(builder.info, origin), _splits(builder.info)
        arrays = _cached_arrays(builder, keys, splits, folder, origin)
    except Error:
        raise
    except Exception as error:  # Each data set runs its own code, so any type can come.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        if _needs_tensorflow(error):
            raise Error(f"{origin} needs TensorFlow to be prepared or read in this format. {_INSTALL}") from None
        raise Error(
            f"Could not read {origin} ({reason}). Check --data and the network, or prepare it in {folder}."
        ) from None
    parts = [array_part(f"{origin} ({split})", arrays[f"x_{split}"], arrays[f"y_{split}"]) for split in splits]
    notes = [f"Read {builder.info.full_name} with inputs {keys[0]!r} and labels {keys[1]!r}."]
    notes += [
        f"The {role} rows are its split {split!r}." for role, split in zip(("main", "test"), splits, strict=False)
    ]
    return Source(parts[0], parts[1] if len(parts) > 1 else None, tuple(notes))


def _needs_tensorflow(error: BaseException | None) -> bool:
    while error is not None:
        if isinstance(error, ImportError) and (error.name or "").split(".")[0] == "tensorflow":
            return True
        error = error.__cause__ or error.__context__
    return False


def _prepared_builder(name: str, folder: Path) -> Any:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import read_only_builder

    not_found = tfds.core.registered.DatasetNotFoundError
    # A builder made from files looks nothing up in the cloud. None is TFDS's own folder.
    for place in (str(folder), None):
        with contextlib.suppress(not_found):
            return read_only_builder.builder_from_files(name, data_dir=place)
    try:
        builder = tfds.builder(name, data_dir=str(folder), file_format="array_record")
    except not_found:
        raise Error(f"--data: TFDS has no data set {quoted([name])}, and none is prepared in {folder}.") from None
    _supervised_keys(builder.info, PREFIX + name)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder


def _supervised_keys(info: Any, origin: str) -> tuple[str, str]:
    keys = info.supervised_keys
    if not keys or len(keys) != 2 or not all(isinstance(key, str) for key in keys):
        raise Error(f"{origin} does not name one input and one label. Save the arrays that you want as NPZ.")
    for key in keys:
        shape = getattr(info.features[key], "shape", None)
        if not isinstance(shape, tuple) or None in shape:
            raise Error(f"{origin} has no fixed shape for {key!r}. Make it one array and save it as NPZ.")
    return keys[0], keys[1]


def _splits(info: Any) -> list[str]:
    """Returns the main split's name, then the test split's if there is one."""
    names = list(info.splits)
    main = "train" if "train" in names else names[0]
    return [main, *[name for name in ("test", "validation") if name in names and name != main][:1]]


def _cached_arrays(
    builder: Any, keys: tuple[str, str], splits: list[str], folder: Path, origin: str
) -> dict[str, np.ndarray]:
    info_file = Path(builder.data_dir).resolve() / "dataset_info.json"
    identity = hashlib.sha256(f"{info_file} {info_file.stat().st_mtime_ns}".encode()).hexdigest()[:16]
    file_name = f"{builder.name}-{identity}-v{_CACHE_FORMAT}.npz"
    caches = [place / "tfds_arrays" / file_name for place in (folder, user_cache())]
    for cache in caches:
        with contextlib.suppress(Error):  # A missing or damaged cache is made again.
            arrays = read_npz_arrays(cache)
            if set(arrays) == {f"{axis}_{split}" for split in splits for axis in "xy"}:
                return arrays
    feature = builder.info.features[keys[0]]
    num_rows = sum(builder.info.splits[split].num_examples for split in splits)
    size = num_rows * math.prod(feature.shape) * np.dtype(feature.np_dtype).itemsize
    limits.check_bytes(size, limits.MAX_ARRAY_BYTES, origin)
    fresh: dict[str, Any] = {}
    for split in splits:
        fresh[f"x_{split}"], fresh[f"y_{split}"] = _read_split(builder, keys, split)
    for cache in caches:
        with contextlib.suppress(OSError, Error):  # The data folder may be read-only.
            cache.parent.mkdir(parents=True, exist_ok=True)
            with replacing(cache) as draft:
                np.savez(draft, **fresh)
            break
    return fresh


def _read_split(builder: Any, keys: tuple[str, str], split: str) -> tuple[np.ndarray, np.ndarray]:
    import tensorflow_datasets as tfds

    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        examples = builder.as_data_source(split=split)
    else:
        import tensorflow  # noqa: F401  Only TensorFlow reads the other formats.

        examples = tfds.as_numpy(builder.as_dataset(split=split))
    feature, label_feature = (builder.info.features[key] for key in keys)
    inputs = np.empty((builder.info.splits[split].num_examples, *(feature.shape or (1,))), feature.np_dtype)
    labels = []
    for row, example in zip(range(len(inputs)), examples, strict=True):
        inputs[row] = example[keys[0]]
        labels.append(example[keys[1]])
    if isinstance(label_feature, tfds.features.ClassLabel):
        if min(labels) < 0:  # TFDS marks withheld labels with -1.
            raise Error(f"The split {split!r} of {builder.name} has no labels. Save the others as NPZ.")
        labels = [label_feature.int2str(int(label)) for label in labels]
    return inputs, np.array(labels)
