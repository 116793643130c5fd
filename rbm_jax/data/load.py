"""Reads whatever `--data` names."""

import contextlib
import dataclasses
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rbm_jax.data import files, idx, limits, named, numpy_files, ocr, sequences, tfds
from rbm_jax.data.arrays import with_column_settings
from rbm_jax.data.assemble import assemble
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.options import NO_LABELS, NUM_FOLDS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part, Source, with_holes
from rbm_jax.data.splitting import Labelled, check_layout, choose_test_rows, with_targets
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Needs
from rbm_jax.settings import SettingError

NAMES = ("digits", *named.PUBLISHED)
_TABLES = {"text", "workbook", "parquet", "arff"}
# The kinds of source that each setting applies to.
_APPLIES_TO = {
    "drop_columns": _TABLES,
    "weight_column": _TABLES,
    "header": {"text", "workbook"},
    "decimal": _TABLES,
    "delimiter": {"text"},
    "sheet": {"workbook"},
    "encoding": {"text", "arff", "fasta"},
    "categorical_columns": {*_TABLES, "npy", "npz"},
    "missing": {*_TABLES, "npy", "npz"},
}


def load(options: DataOptions, needs: Needs, *, seed: int = 0, legacy: bool = False) -> Dataset:
    """Returns the data with its test split. `seed` chooses the test rows where the source has none.

    `legacy` reads, splits and scales it as version 1 folders did.
    """
    if options.fold == "all":
        raise Error("Only `sweep` runs all folds. Choose one with --fold=0 to --fold=9.")
    return load_folds(options, needs, seed=seed, legacy=legacy)[0]


def load_folds(options: DataOptions, needs: Needs, *, seed: int = 0, legacy: bool = False) -> list[Dataset]:
    """Returns a data set for each test fold that `options.fold` asks for."""
    kinds = [_kind(options.data, "data")]
    if options.test_data is not None:
        kinds.append(_kind(options.test_data, "test_data"))
    _refuse_unused_settings(options, kinds)
    with _memory_reported(options.data):
        source = _read_training_rows(kinds, options, legacy)
        rows = with_targets(source.main, source.test, options.task, from_file=True, legacy=legacy)
        if not legacy and source.folds is None:
            rows = rows.with_copies_grouped()
        name = options.data if kinds[0] == "tfds" else Path(os.path.abspath(options.data)).name
        noted = [
            (dataclasses.replace(source, notes=(*source.notes, note)), split)
            for split, note in _splits(source, rows, options, seed)
        ]
        return [assemble(name, each, split, options, needs, scale=True, legacy=legacy) for each, split in noted]


def load_new_rows(options: DataOptions, schema: Schema, *, keep_empty_rows: bool = False) -> Source:
    """Returns the rows of `options.data` as `main`, in file order. A source with its own test rows gives those."""
    kind = _kind(options.data, "data")
    _refuse_unused_settings(options, [kind])
    with _memory_reported(options.data):
        source = _read_like(kind, options.data, options, schema, keep_empty_rows=keep_empty_rows)
    part = source.main
    check_layout(part, schema.num_features, schema.image_shape)
    if source.folds is not None and options.fold != "all":
        part = dataclasses.replace(part, values=part.values[_fold_mask(source.folds, int(options.fold), part.origin)])
    return Source(part, warnings=source.warnings)


def input_files(options: DataOptions) -> list[Path]:
    """Returns the files that reading `options` may open."""
    paths = [_path(data) for data in (options.data, options.test_data) if data]
    return [file for path in paths for file in (path.iterdir() if os.path.isdir(path) else [path])]


def _path(data: str) -> Path:
    return Path(os.path.expanduser(data))


@contextlib.contextmanager
def _memory_reported(data: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise limits.too_large(_path(data).stat().st_size if _path(data).is_file() else 0, data) from None


def _kind(data: str, setting: str) -> str:
    if setting == "data" and data in NAMES:
        return data
    if setting == "data" and data.startswith(tfds.PREFIX):
        return "tfds"
    path = _path(data)
    if setting == "data" and data and os.path.isdir(path):
        return "idx"
    if not os.path.isfile(path):
        choices = f"{', '.join(NAMES)}, tfds:NAME or " if setting == "data" else ""
        raise Error(
            f"--{setting}: there is no file {data!r}. Give {choices}the path of a table, FASTA, NPZ or NPY file."
        )
    head, suffix = files.first_bytes(path, 8), Path(path.name.lower().removesuffix(".gz")).suffix
    if head.startswith(numpy_files.NPY_MAGIC) or suffix == ".npy":
        return "npy"
    if head.startswith(numpy_files.NPZ_MAGIC) or suffix == ".npz":
        return "workbook" if suffix in (".xlsx", ".xlsm") or _is_workbook(path) else "npz"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise Error(f"{path} is an old or password-protected workbook. Save it as .xlsx or CSV.")
    if suffix == ".parquet" or (head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] < b" "):
        return "parquet"
    if suffix in (".arff", *sequences.SUFFIXES):
        return "arff" if suffix == ".arff" else "fasta"
    return "ocr_letters_file" if setting == "data" and ocr.is_letters(path) else "text"


def _is_workbook(path: Path) -> bool:
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:  # The NPZ reader reports any damage.
        return "xl/workbook.xml" in archive.namelist()
    return False


def _refuse_unused_settings(options: DataOptions, kinds: list[str]) -> None:
    unused = [name for name, sources in _APPLIES_TO.items() if not sources & set(kinds)]
    options.refuse(*unused, because=f"{options.data} is another kind of data")
    if not {*_TABLES, "npy"} & set(kinds) and options.label_column != NO_LABELS:
        options.refuse("label_column", because=f"{options.data} has no columns that could hold labels")
    if not kinds[0].startswith("ocr_letters"):
        options.refuse("fold", because="only the OCR letters have folds")
    if kinds[0] in NAMES:
        options.refuse("task", because=f"the labels of {options.data} are classes")


def _read_training_rows(kinds: list[str], options: DataOptions, legacy: bool) -> Source:
    if kinds[0] in _TABLES:
        from rbm_jax.data import formats, tables  # Arrow is slow to import.

        source = tables.read_table(formats.read_grid(_path(options.data), kinds[0], options), options, legacy=legacy)
    else:
        source = _read_arrays(kinds[0], options.data, options)
        test = source.test and dataclasses.replace(source.test, values=with_holes(source.test.values, options.missing))
        source = dataclasses.replace(source, main=with_column_settings(source.main, options), test=test)
    if source.test is not None or source.folds is not None:
        options.refuse("test_data", "test_fraction", because=f"{options.data} has its own test rows")
    if options.label_column == NO_LABELS:
        source = dataclasses.replace(source, main=dataclasses.replace(source.main, labels=None))
    if source.main.labels is None:
        options.refuse("task", because=f"{options.data} is read without labels")
        source = dataclasses.replace(source, notes=(*source.notes, "No labels are used."))
    if options.test_data is None:
        return source
    options.refuse("test_fraction", because="--test_data gives the test rows")
    other = _read_like(kinds[1], options.test_data, options, Schema.of(source.main), is_test=True, legacy=legacy)
    notes = tuple(f"Test file: {note}" for note in other.notes)
    return Source(source.main, other.main, source.notes + notes, warnings=source.warnings + other.warnings)


def _read_like(
    kind: str,
    data: str,
    options: DataOptions,
    schema: Schema,
    *,
    is_test: bool = False,
    keep_empty_rows: bool = False,
    legacy: bool = False,
) -> Source:
    if kind in _TABLES:
        from rbm_jax.data import formats, tables

        grid = formats.read_grid(_path(data), kind, options, schema, keep_empty_rows)
        return tables.read_like(grid, options, schema, is_test=is_test, legacy=legacy)
    if kind == "fasta":
        if schema.alphabet is None:
            raise Error(f"{data} holds sequences, but the training data did not.")
        return sequences.read_fasta(_path(data), options.encoding, schema.alphabet, schema.num_features)
    source = _read_arrays(kind, data, options)
    part: Part = source.test or source.main
    part = dataclasses.replace(part, values=with_holes(part.values, (*schema.missing, *options.missing)))
    return dataclasses.replace(source, main=part, test=None)


def _read_arrays(kind: str, data: str, options: DataOptions) -> Source:
    match kind:
        case "digits":
            return named.read_digits()
        case "tfds":
            return tfds.read_tfds(data.removeprefix(tfds.PREFIX), options.data_dir)
        case "idx":
            return idx.read_idx_folder(_path(data))
        case "ocr_letters_file":
            return ocr.read_letters(_path(data))
        case "npy":
            return numpy_files.read_npy(
                _path(data), None if options.label_column == NO_LABELS else options.label_column
            )
        case "npz":
            return numpy_files.read_npz(_path(data))
        case "fasta":
            return sequences.read_fasta(_path(data), options.encoding)
    return named.read_published(kind, options.data_dir)


def _fold_mask(folds: np.ndarray, fold: int, origin: str) -> np.ndarray:
    if fold not in folds:
        raise SettingError("fold", f"must be a fold that {origin} has rows of, not {fold}.")
    return folds == fold


def _splits(source: Source, rows: Labelled, options: DataOptions, seed: int) -> list[tuple[Labelled, str]]:
    """Returns each split into training and test rows, with a note on it."""
    origin = source.main.origin
    if rows.test is not None:
        splits = [(rows, "as given")]
    elif source.folds is not None:
        if len(np.unique(source.folds)) < 2:
            raise Error(f"{origin} has rows of one fold only; at least two folds are needed.")
        folds = range(NUM_FOLDS) if options.fold == "all" else [int(options.fold)]
        splits = [(rows.hold_out(_fold_mask(source.folds, fold, origin)), f"fold {fold}") for fold in folds]
    else:
        is_test = choose_test_rows(rows.train, options.test_fraction, seed, origin)
        how = "drawn class by class" if rows.classes else "drawn at random"
        splits = [(rows.hold_out(is_test), f"{how} with seed {seed}")]
    return [
        (
            split,
            f"There are {len(split.train):,} training rows and {len(split.test or ()):,} test rows ({how}).",
        )
        for split, how in splits
    ]
