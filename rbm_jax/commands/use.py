"""`encode`, `predict` and `sample`: a trained model at work on new rows."""

import dataclasses
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rbm_jax import trained
from rbm_jax.commands import flags
from rbm_jax.data.load import load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.errors import Error
from rbm_jax.jobs.config import build
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.storage import files
from rbm_jax.storage.run_folder import OWN_FILES

_DIGITS_SHAPE = (8, 8)


@dataclasses.dataclass(frozen=True)
class UseSettings:
    workdir: str | None = setting(None, "The run's folder, or its model.npz.")
    output: str | None = setting(None, "The file to write, ending in .csv or .npy.")

    def __post_init__(self) -> None:
        if not self.workdir:
            raise SettingError("workdir", "is needed: the folder of the run that trained the model.")
        if not self.output or Path(self.output).suffix.lower() not in (".csv", ".npy"):
            raise SettingError("output", "must name the file to write, ending in .csv or .npy.")


@dataclasses.dataclass(frozen=True)
class SampleSettings:
    num_samples: int = setting(100, "Rows to draw, without --data.", at_least=1, below=10**7)
    gibbs_steps: int | None = setting(None, "By default 1000 to draw, and 200 to fill in.", at_least=1)
    seed: int = setting(0, "Seeds the sampling.", at_least=0, below=2**31)

    def __post_init__(self) -> None:
        check_settings(self)


def flag_groups(command: str) -> list[flags.Group]:
    return [
        flags.Group("Model and output", UseSettings),
        *[flags.Group("Sampling", SampleSettings)] * (command == "sample"),
        flags.Group("New rows", DataOptions, ("test_data", "test_fraction", "binarize", "task")),
    ]


def run(command: str, given: dict[str, Any]) -> None:
    use, options = build(UseSettings, given), build(DataOptions, given)
    output, workdir = Path(use.output).expanduser(), Path(use.workdir).expanduser()
    if output.resolve() in [path.resolve() for path in (Path(options.data), *(workdir / n for n in OWN_FILES))]:
        raise SettingError("output", f"would overwrite {output}, which this command relies on. Name another file.")
    model = trained.load(workdir)
    schema = model._schema
    if command == "sample":
        sampling = build(SampleSettings, given)
        how = {"seed": sampling.seed} | ({"gibbs_steps": sampling.gibbs_steps} if sampling.gibbs_steps else {})
        if "data" not in given:
            values = model.sample(sampling.num_samples, **how)
        elif "num_samples" in given:
            raise SettingError("num_samples", "does not apply with --data, which gives a row for each of its rows.")
        else:
            values = model.fill_in(load_new_rows(options, schema, allow_missing=True), **how)
        header = schema.feature_names or _numbered("feature", values)
    elif "data" not in given and schema.image_shape != _DIGITS_SHAPE:
        raise Error(f"--data is needed: the rows to {command}.")
    elif command == "encode":
        values = model.encode(load_new_rows(options, schema))
        header = _numbered("unit", values)
    else:
        values = model.predict(load_new_rows(options, schema))
        header = ["prediction"] if values.ndim == 1 else _numbered("prediction", values)
    _write(output, header, values)
    print(f"Wrote {len(values):,} rows to {output}.")


def _numbered(name: str, values: np.ndarray) -> list[str]:
    return [f"{name}_{column}" for column in range(values.shape[1])]


def _write(output: Path, header: Sequence[str], values: np.ndarray) -> None:
    if output.suffix.lower() == ".npy":
        buffer = io.BytesIO()
        np.save(buffer, values, allow_pickle=False)
        files.write_atomically(output, buffer.getvalue())
        return
    files.write_csv(output, header, values.reshape(len(values), -1))
    if any(map(files.looks_like_formula, [*header, *(np.unique(values) if values.dtype.kind == "U" else ())])):
        print("Note: names that a spreadsheet would run as formulas have a leading apostrophe.", file=sys.stderr)
