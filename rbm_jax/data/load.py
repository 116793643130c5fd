"""Reads whatever `--data` names."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from rbm_jax.data import files, idx, named, numpy_files, ocr, tables, tfds
from rbm_jax.data.assemble import Labelled, assemble, check_layout, choose_test_rows, with_targets
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.labels import REGRESSION_HINT
from rbm_jax.data.options import NO_LABELS, NUM_FOLDS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Source
from rbm_jax.errors import Error
from rbm_jax.settings import SettingError

NAMES = ("digits", *named.PUBLISHED)
_MANY_CLASSES = 30
_TABLE_SETTINGS = ("drop_columns", "header", "decimal", "delimiter")


def load(options: DataOptions, *, clip: bool, seed: int = 0) -> Dataset:
    """Returns the data with its test split. `seed` chooses the test rows where the source has none."""
    if options.fold == "all":
        raise Error("Only `sweep` runs all folds. Choose one with --fold=0 to --fold=9.")
    return load_folds(options, clip=clip, seed=seed)[0]


def load_folds(options: DataOptions, *, clip: bool, seed: int = 0) -> list[Dataset]:
    """Returns a data set for each test fold that `options.fold` asks for."""
    kinds = [_kind(options.data, "data")]
    if options.test_data is not None:
        kinds.append(_kind(options.test_data, "test_data"))
    _refuse_unused_settings(options, kinds)
    source = _read(kinds[0], options.data, options)
    if source.test is not None or source.folds is not None:
        options.refuse("test_data", "test_fraction", because=f"{options.data} has its own test rows")
    if options.test_data is not None:
        options.refuse("test_fraction", because="--test_data gives the test rows")
        source = _with_test_file(source, kinds[1], options.test_data, options)
    main = source.main
    if options.label_column == NO_LABELS:
        main = dataclasses.replace(main, labels=None)
    if main.labels is None:
        options.refuse("task", because=f"{options.data} is read without labels")
    rows = with_targets(main, source.test, options.task, labels_as_text=True)
    notes = source.notes
    if main.labels is not source.main.labels:
        notes += ("The labels are not used, as --label_column says.",)
    if rows.classes and len(rows.classes) > max(_MANY_CLASSES, len(rows.train) // 4):
        notes += (f"There are {len(rows.classes):,} classes, with few rows each. {REGRESSION_HINT}",)
    name = options.data if kinds[0] == "tfds" else Path(os.path.abspath(options.data)).name
    return [
        assemble(
            name,
            main,
            split,
            (*notes, note),
            task=options.task,
            scale=True,
            clip=clip,
            binarize=options.binarize,
        )
        for split, note in _splits(source, rows, options, seed)
    ]


def load_new_rows(options: DataOptions, schema: Schema, *, allow_missing: bool = False) -> np.ndarray:
    """Returns the unscaled values of `options.data`, (rows, features), in file order.

    A source with its own test rows gives those. With `allow_missing`, missing values come back as NaN.
    """
    kind = _kind(options.data, "data")
    _refuse_unused_settings(options, [kind])
    if kind == "table":
        return tables.read_new_table(_path(options.data), options, schema, allow_missing=allow_missing).values
    source = _read(kind, options.data, options, allow_missing=allow_missing)
    part = source.test or source.main
    check_layout(part, schema.num_features, schema.image_shape)
    if source.folds is None or options.fold == "all":
        return part.values
    return part.values[_fold_mask(source.folds, int(options.fold), part.origin)]


def _path(data: str) -> Path:
    return Path(os.path.expanduser(data))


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
        raise Error(f"--{setting}: there is no file {data!r}. Give {choices}the path of a CSV, TSV, NPZ or NPY file.")
    head = files.first_bytes(path, 8)
    if head.startswith(numpy_files.NPY_MAGIC) or path.suffix.lower() == ".npy":
        return "npy"
    if head.startswith(numpy_files.NPZ_MAGIC) or path.suffix.lower() == ".npz":
        return "npz"
    return "ocr_letters_file" if setting == "data" and ocr.is_letters(path) else "table"


def _refuse_unused_settings(options: DataOptions, kinds: list[str]) -> None:
    if "table" not in kinds:
        options.refuse(*_TABLE_SETTINGS, because=f"{options.data} is not a CSV or TSV table")
    if not {"table", "npy"} & set(kinds) and options.label_column != NO_LABELS:
        options.refuse("label_column", because=f"{options.data} keeps its labels apart from its features")
    if not kinds[0].startswith("ocr_letters"):
        options.refuse("fold", because="only the OCR letters have folds")
    if kinds[0] in NAMES:
        options.refuse("task", because=f"the labels of {options.data} are classes")


def _read(kind: str, data: str, options: DataOptions, *, allow_missing: bool = False) -> Source:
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
            label_column = None if options.label_column == NO_LABELS else options.label_column
            return numpy_files.read_npy(_path(data), label_column, allow_missing=allow_missing)
        case "npz":
            return numpy_files.read_npz(_path(data), allow_missing=allow_missing)
        case "table":
            return tables.read_table(_path(data), options)
    return named.read_published(kind, options.data_dir)


def _with_test_file(source: Source, kind: str, data: str, options: DataOptions) -> Source:
    main = source.main
    if kind == "table":
        layout = Schema(
            main.values.shape[1],
            main.feature_names,
            label_name=main.label_name,
            ignored_columns=main.ignored_columns,
            file_columns=main.file_columns,
        )
        other = tables.read_test_table(_path(data), options, layout)
    else:
        other = _read(kind, data, options)
    notes = tuple(f"Test file: {note}" for note in other.notes)
    return Source(main, other.test or other.main, source.notes + notes)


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
