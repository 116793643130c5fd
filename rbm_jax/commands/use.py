"""`encode`, `predict`, `score` and `sample`: a trained model at work on new rows."""

import dataclasses
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rbm_jax import trained
from rbm_jax.commands import flags
from rbm_jax.data import sequences
from rbm_jax.data.load import input_files, load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.data.outputs import DataWarning
from rbm_jax.data.source import Part
from rbm_jax.errors import Error
from rbm_jax.jobs.config import build
from rbm_jax.running.flagfile import from_text
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.storage import files
from rbm_jax.storage.run_folder import OWN_FILES

_DIGITS_SHAPE = (8, 8)
_ONLY_FOR_TRAINING = (
    *("test_data", "test_fraction", "binarize", "task"),
    *("categorical_columns", "weight_column", "class_weight", "reweight"),
)


@dataclasses.dataclass(frozen=True)
class UseSettings:
    workdir: str | None = setting(None, "The run's folder, or its model.npz.")
    output: str | None = setting(None, "The file to write, ending in .csv or .npy, or in .fasta for sequences.")

    def __post_init__(self) -> None:
        if not self.workdir:
            raise SettingError("workdir", "is needed: the folder of the run that trained the model.")
        if not self.output or Path(self.output).suffix.lower() not in (".csv", ".npy", *sequences.SUFFIXES):
            raise SettingError(
                "output", "must name the file to write, ending in .csv or .npy, or in .fasta for sequences."
            )


@dataclasses.dataclass(frozen=True)
class SampleSettings:
    num_samples: int = setting(100, "Rows to draw, without --data.", at_least=1, below=10**7)
    gibbs_steps: int | None = setting(None, "By default 1000 to draw, and 200 to fill in.", at_least=1)
    seed: int = setting(0, "Seeds the sampling.", at_least=0)

    def __post_init__(self) -> None:
        check_settings(self)


@dataclasses.dataclass(frozen=True)
class PredictSettings:
    probabilities: bool = setting(False, "Add a column with each class's probability.")


def flag_groups(command: str) -> list[flags.Group]:
    return [
        flags.Group("Model and output", UseSettings),
        *[flags.Group("Sampling", SampleSettings)] * (command == "sample"),
        *[flags.Group("Prediction", PredictSettings)] * (command == "predict"),
        flags.Group("New rows", DataOptions, _ONLY_FOR_TRAINING),
    ]


def run(command: str, given: dict[str, Any]) -> None:
    use, options = build(UseSettings, given), build(DataOptions, given)
    output, workdir = (Path(os.path.expanduser(path)) for path in (use.output, use.workdir))
    _refuse_overwriting(output, workdir, options)
    model = trained.load(workdir)
    schema, rows = model._schema, None
    is_fasta = output.suffix.lower() in sequences.SUFFIXES
    if is_fasta and not (command == "sample" and schema.alphabet):
        raise SettingError("output", "can be FASTA only for `sample` from a model of sequences. Use .csv or .npy.")
    if "data" in given and "num_samples" in given:
        raise SettingError("num_samples", "does not apply with --data, which gives a row for each of its rows.")
    if "data" not in given and command != "sample" and schema.image_shape != _DIGITS_SHAPE:
        raise Error(f"--data is needed: the rows to {command}.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        notes: tuple[str, ...] = ()
        if "data" in given or command != "sample":
            source = load_new_rows(options, schema, keep_empty_rows=command == "sample")
            rows, notes = source.main, source.warnings
        header, values = _results(command, model, rows, given)
    for note in dict.fromkeys([*notes, *(str(warning.message) for warning in caught)]):
        print(f"Note: {note}", file=sys.stderr)
    if is_fasta:
        names = rows.row_names if rows and rows.row_names else [f"sample_{n + 1}" for n in range(len(values))]
        files.write_atomically(output, sequences.as_fasta(map("".join, values), names).encode())
    else:
        _write(output, header, values)
    print(f"Wrote {len(values):,} rows to {output}.")


def _refuse_overwriting(output: Path, workdir: Path, options: DataOptions) -> None:
    folder = workdir.parent if workdir.is_file() else workdir
    inputs = [*input_files(options), workdir, *(folder / name for name in OWN_FILES), *_trained_on(folder)]
    for path in inputs:
        if output.resolve() == path.resolve() or (output.exists() and path.exists() and output.samefile(path)):
            raise SettingError("output", f"would overwrite {path}, which the run relies on. Name another file.")


def _trained_on(folder: Path) -> list[Path]:
    """Returns the files that the run's `--data` and `--test_data` named."""
    try:
        lines = (folder / "run.flags").read_text("utf-8", "replace").splitlines()
    except OSError:
        return []
    texts = [line.split("=", 1)[1] for line in lines if line.startswith(("--data=", "--test_data="))]
    return [Path(os.path.expanduser(from_text(text, False))) for text in texts]


def _results(
    command: str, model: trained.TrainedModel, rows: Part | None, given: dict[str, Any]
) -> tuple[Sequence[str], np.ndarray]:
    """Returns a header, and values that are objects if their columns differ in kind."""
    if command == "score":
        return ["log_prob"], model.log_prob(rows)
    if command == "encode":
        values = model.encode(rows)
        return _numbered("unit", values), values
    if command == "predict":
        values = model.predict(rows)
        header = ["prediction"] if values.ndim == 1 else _numbered("prediction", values)
        if not given.get("probabilities"):
            return header, values
        probabilities = model.predict_proba(rows)
        header += [f"p_{name}" for name in model.classes or range(probabilities.shape[1])]
        return header, np.column_stack([values.astype(object), probabilities.astype(str).astype(object)])
    sampling, schema = build(SampleSettings, given), model._schema
    how = {"seed": sampling.seed} | ({"gibbs_steps": sampling.gibbs_steps} if sampling.gibbs_steps else {})
    drawn = model.sample(sampling.num_samples, **how) if rows is None else model.fill_in(rows, **how)
    return schema.output_names(), np.array(list(map(list, drawn))) if schema.alphabet else np.asarray(drawn)


def _numbered(name: str, values: np.ndarray) -> list[str]:
    return [f"{name}_{column}" for column in range(values.shape[1])]


def _write(output: Path, header: Sequence[str], values: np.ndarray) -> None:
    if output.suffix.lower() == ".npy":
        buffer = io.BytesIO()
        np.save(buffer, values.astype(str) if values.dtype == object else values, allow_pickle=False)
        files.write_atomically(output, buffer.getvalue())
        return
    files.write_csv(output, header, values.reshape(len(values), -1))
    if any(map(files.looks_like_formula, [*header, *(set(values.flat) if values.dtype.kind in "UO" else ())])):
        print("Note: names that a spreadsheet would run as formulas have a leading apostrophe.", file=sys.stderr)
