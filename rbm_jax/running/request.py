"""What a user asked for, by command or by call, and the data and settings that it comes to."""

import contextlib
import dataclasses
import difflib
import os
import shlex
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rbm_jax import trained
from rbm_jax.data.arrays import from_arrays
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.load import NAMES, load, load_folds
from rbm_jax.data.options import DataOptions
from rbm_jax.jobs import config
from rbm_jax.jobs.run import run
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.models.flax_model import FlaxModel
from rbm_jax.result import Result
from rbm_jax.running.flagfile import as_flags, is_plain
from rbm_jax.settings import SettingError
from rbm_jax.training.journal import Journal
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.progress import Progress
from rbm_jax.training.runtime import ExecutionSettings, Runtime
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.splits import summarise

_PATHS = ("data", "data_dir", "test_data", "init_from")
_OTHER_KEYWORDS = (
    *("labels", "test", "groups", "sample_weight", "scale", "from_rbms"),
    *("workdir", "checkpoint_seconds", "progress", "callback"),
)
_DATA_FLAGS = config.field_names(DataOptions)


@dataclasses.dataclass(frozen=True, eq=False)
class Prepared:
    """A run that is ready to start."""

    config: config.Config
    datasets: Sequence[Dataset]
    rbms: Sequence[RBMParams]

    def run(self, journal: Journal, progress: Progress) -> Result:
        try:
            return run(self.config, self.datasets, Runtime(self.config.execution, journal, progress), self.rbms)
        finally:
            progress.close()


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """Checks all that it can before the data is read, which can be slow.

    Attributes:
      given: the flags or keywords that the user gave.
      arrays: the library's `inputs`, `labels` and so on, or None if `given` names the data.
    """

    command: str
    given: dict[str, Any]
    arrays: dict[str, Any] | None = None
    rbms: Sequence[RBMParams] = ()

    @classmethod
    def of_keywords(
        cls, command: str, given: dict[str, Any], arrays: dict[str, Any] | None, rbms: Sequence[RBMParams] = ()
    ) -> "Request":
        return cls(command, {name: _plain(value) for name, value in given.items()}, arrays, rbms)

    def __post_init__(self) -> None:
        groups = config.PLANS[self.command], config.RunSettings, TrainSettings, UpdateSettings, ExecutionSettings
        known = [
            name for group in (*groups, *config.MODELS.values(), DataOptions) for name in config.field_names(group)
        ]
        known += ["init_from"] * (self.command == "train")
        for name in self.given:
            if name not in known:
                close = difflib.get_close_matches(name, [*known, *_OTHER_KEYWORDS], 1)
                guess = f" Did you mean {close[0]}?" if close else ""
                raise SettingError(name, f"is not a setting of {self.command}.{guess}")
        for group in (*groups, *[DataOptions] * (self.arrays is None)):
            config.build(group, self.given)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if name not in (*_DATA_FLAGS, "init_from")}

    def prepare(self, legacy: bool = False) -> Prepared:
        """`legacy` takes the defaults and the reading of data that version 1 folders were made with."""
        settings, rbms = self.settings, self.rbms
        if folder := self.given.get("init_from"):
            rbms = [_starting_rbm(folder)]
            settings.setdefault("width", len(rbms[0].hidden_bias))
        datasets = self._load(legacy)
        dataset = datasets[0]
        if isinstance(model := settings.get("model"), FlaxModel):
            data = summarise(dataset.train.at_most(2), len(dataset.schema.classes or ()), TrainSettings())
            settings["model"] = model.with_images(dataset.schema.image_shape, data)
        return Prepared(config.resolve(self.command, dataset, settings, legacy), datasets, rbms)

    def _load(self, legacy: bool) -> list[Dataset]:
        needs, seed = config.needs(self.settings), config.build(TrainSettings, self.given).data_seed
        if self.arrays is not None:
            chosen = {name: value for name, value in self.given.items() if name in _DATA_FLAGS}
            return [from_arrays(**self.arrays, needs=needs, **chosen)]
        options = config.build(DataOptions, self.given)
        if self.command == "sweep":
            return load_folds(options, needs, seed=seed, legacy=legacy)
        return [load(options, needs, seed=seed, legacy=legacy)]

    def _repeating_values(self, prepared: Prepared) -> dict[str, Any]:
        """Returns every setting, less any default that would change the run if given, as by ending its tuning."""
        values, legacy = prepared.config.values(), prepared.config.legacy
        given = {name: values[name] for name in values if name in (*self.given, "width")}

        def is_harmless(name: str) -> bool:
            with contextlib.suppress(SettingError):
                again = config.resolve(self.command, prepared.datasets[0], given | {name: values[name]}, legacy)
                return again.values() == values
            return False

        return {name: value for name, value in values.items() if name in given or is_harmless(name)}

    def flagfile(self, prepared: Prepared) -> str:
        head, values = f"# rbm-jax {self.command} --flagfile=THIS_FILE", self._repeating_values(prepared)
        data = {name: value for name, value in self.given.items() if name not in self.settings}
        if self.arrays is None:
            data |= vars(config.build(DataOptions, self.given))
        else:
            head += " --data=FILE\n# The library made this run from arrays, which no flag names."
        return "\n".join([head, *as_flags(_absolute(data) | values), ""])

    def as_typed(self) -> str:
        """Returns the command, or the call, that repeats the run on any hardware."""
        given = {k: v for k, v in _absolute(self.given).items() if k not in config.field_names(ExecutionSettings)}
        if self.arrays is None and all(map(is_plain, given.values())):
            return shlex.join(["rbm-jax", self.command, *as_flags(given)])
        shown = {name: value for name, value in (self.arrays or {}).items() if value is not None} | given
        first = repr(shown.pop("data")) if self.arrays is None else "inputs"
        rest = (f"{k}={repr(v) if is_plain(v) else k}" for k, v in shown.items() if k != "inputs")
        return f"rbm_jax.{self.command}({', '.join([first, *rest])})"


def _plain(value: Any) -> Any:
    """Returns a keyword's value as the same flag would hold it."""
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if type(value) in (list, tuple, range):
        return tuple(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _starting_rbm(folder: str) -> RBMParams:
    params = trained.load(folder).params
    if not isinstance(params, RBMParams):
        raise SettingError("init_from", f"must name a run that trained an RBM, and {folder} holds an MLP.")
    return params


def _absolute(values: dict[str, Any]) -> dict[str, Any]:
    """Makes paths absolute, so that the run repeats from any folder."""
    is_path = {name for name in _PATHS if values.get(name) and os.path.exists(values[name])}
    is_path -= {"data"} if values.get("data") in NAMES else set()
    return {name: os.path.abspath(value) if name in is_path else value for name, value in values.items()}
