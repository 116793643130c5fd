"""The library's four runs, from data to a `Result`.

Each takes:
  inputs: (rows, features), images of any rank, a data frame or a sparse matrix; or a path, or the name
    of a data set, which is read as `--data` is.
  labels: class labels of any kind, real values with `task="regression"`, or None.
  test: `(inputs, labels)`, or inputs alone. Without it no rows are set aside for a test score.
  groups: (rows,). Rows of one group stay on one side of a validation split.
  sample_weight: (rows,). How much each row counts, in training and in scoring.
  scale: scale the inputs as the commands do. The model keeps the scaling.
  workdir: a folder for checkpoints, the model and the report. The same call resumes it, or returns its result.
  progress: show a progress bar and notes on standard error.
  callback: a function to call with each finished row of `Result.rows`.
  **settings: the command's flags, by the same names. `model` may also be a `Model`, and `optimizer`
    any optax optimizer.
"""

import os
import signal
import warnings
from collections.abc import Sequence
from typing import Any

from rbm_jax.data.outputs import DataWarning
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.result import Result
from rbm_jax.running.in_folder import FolderSettings, run_in_folder
from rbm_jax.running.keeper import Stopped
from rbm_jax.running.progress_bar import Callback, ProgressBar, Quiet
from rbm_jax.running.request import Request
from rbm_jax.settings import SettingError
from rbm_jax.training import devices
from rbm_jax.training.journal import Journal

_WITH_ARRAYS = ("test", "groups", "sample_weight", "scale")


def _request(command: str, inputs: Any, labels: Any, rbms: Sequence[RBMParams], settings: dict[str, Any]) -> Request:
    arrays = {"labels": labels} | {name: settings[name] for name in _WITH_ARRAYS if name in settings}
    given = {name: value for name, value in settings.items() if name not in arrays}
    if not isinstance(inputs, str | os.PathLike):
        return Request.of_keywords(command, given, {"inputs": inputs} | arrays, rbms)
    for name, value in arrays.items():
        if value is not None and value is not True:
            cure = "Use label_column, test_data and weight_column."
            raise SettingError(name, f"applies to arrays and frames, not to a file. {cure}")
    return Request.of_keywords(command, given | {"data": os.fspath(inputs)}, None, rbms)


def _run(
    command: str,
    inputs: Any,
    labels: Any,
    rbms: Sequence[RBMParams] = (),
    /,
    *,
    workdir: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = FolderSettings.checkpoint_seconds,
    progress: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    devices.refuse_if_forked()
    if callback is not None and not callable(callback):
        raise SettingError("callback", f"must be a function that takes a row, not {callback!r}.")
    request = _request(command, inputs, labels, rbms, settings)
    shown = ProgressBar(callback) if progress else Quiet(callback)
    if workdir is None:
        prepared = request.prepare()
        for doubt in () if progress else prepared.datasets[0].warnings:  # Nothing else would show them.
            warnings.warn(doubt, DataWarning, stacklevel=3)
        return prepared.run(Journal(), shown)
    try:
        return run_in_folder(request, FolderSettings(os.fspath(workdir) or ".", checkpoint_seconds), shown)[0]
    except Stopped as stop:
        if stop.number == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)  # The run has saved, and the caller's own handler is back.
        raise


def choose(inputs: Any, labels: Any = None, **settings: Any) -> Result:
    """Finds how many hidden units the data needs, and trains that model on all of it.

    Besides the flags of `rbm-jax choose`, it takes `test=(inputs, labels)`, `groups`, `sample_weight`,
    `scale=True`, `workdir`, `progress=True` and `callback`, a function to call with each finished row.
    """
    return _run("choose", inputs, labels, **settings)


def sweep(inputs: Any, labels: Any = None, **settings: Any) -> Result:
    """Trains each of `widths` from scratch. It takes data and settings as `choose` does."""
    return _run("sweep", inputs, labels, **settings)


def grow(inputs: Any, labels: Any = None, **settings: Any) -> Result:
    """Adds one unit at a time until a rule stops it. It takes data and settings as `choose` does."""
    return _run("grow", inputs, labels, **settings)


def train(inputs: Any, labels: Any = None, *, from_rbms: Sequence[RBMParams] = (), **settings: Any) -> Result:
    """Trains one `width`. It takes data and settings as `choose` does.

    `from_rbms` gives an MLP's starting hidden layers: the parameters of an RBM for each, lowest first.
    """
    return _run("train", inputs, labels, from_rbms, **settings)
