"""`choose`, `sweep`, `grow` and `train`: a job in a folder, which resumes if it is run again."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from rbm_jax import trained
from rbm_jax.commands import flags
from rbm_jax.commands.backend import ClusterSettings, join_cluster
from rbm_jax.commands.keeper import CheckpointKeeper
from rbm_jax.commands.outputs import write_outputs
from rbm_jax.commands.progress_bar import ProgressBar
from rbm_jax.data.load import NAMES, load, load_folds
from rbm_jax.data.options import DataOptions
from rbm_jax.errors import DivergedError, Error
from rbm_jax.jobs import choose, config, grow, sweep, train
from rbm_jax.jobs.job import Job
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.models.recipes import RECIPES, recipe_values
from rbm_jax.report import text
from rbm_jax.result import Result
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.storage.run_folder import REPORT_FILE, RunFolder
from rbm_jax.training import devices
from rbm_jax.training.journal import Journal
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.population import ExecutionSettings
from rbm_jax.training.progress import Progress
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.settings import TrainSettings

_JOBS: dict[str, Any] = {"choose": choose.run, "sweep": sweep.run, "grow": grow.run, "train": train.run}
_PATHS = ("data", "data_dir", "test_data", "init_from")


class Stopped(Exception):
    """A signal stopped the run, and it has saved."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclasses.dataclass(frozen=True)
class FolderSettings:
    workdir: str | None = setting(None, "The run's folder. By default one under runs/, named after the settings.")
    checkpoint_seconds: float = setting(50.0, "The time between checkpoints.", at_least=0)
    init_from: str | None = setting(None, "Start the MLP from the RBM in this run's folder.")

    def __post_init__(self) -> None:
        check_settings(self)


def flag_groups(command: str) -> list[flags.Group]:
    return [
        flags.Group(command.capitalize(), config.PLANS[command]),
        flags.Group("Folder", FolderSettings, () if command == "train" else ("init_from",)),
        flags.Group("Data", DataOptions),
        flags.Group("Model and score", config.RunSettings),
        flags.Group("Training", TrainSettings),
        flags.Group("Updates", UpdateSettings),
        *(flags.Group(f"With --model={name}", model) for name, model in config.MODELS.items()),
        flags.Group("Hardware", ExecutionSettings),
        flags.Group("Several hosts", ClusterSettings),
    ]


def flag_defaults(command: str) -> dict[str, dict[str, Any]]:
    growing = command in ("grow", "choose")
    cases = {f"{r} {m}": recipe_values(r, m, "accuracy", growing) for r in RECIPES for m in config.MODELS}
    likelihood = recipe_values("tuned", "rbm", "likelihood", growing)
    return {"": config.COMMAND_DEFAULTS.get(command, {})} | cases | {"tuned likelihood": likelihood}


def run(command: str, given: dict[str, Any]) -> None:
    outer = FolderSettings, DataOptions, ClusterSettings
    place, options, cluster = (config.build(settings, given) for settings in outer)
    outer_names = {name for settings in outer for name in config.field_names(settings)}
    settings = {name: value for name, value in given.items() if name not in outer_names}
    # Checks the values before the data is read, which can be slow.
    for group in (config.PLANS[command], config.RunSettings, UpdateSettings, ExecutionSettings):
        config.build(group, settings)
    seed, clip = config.build(TrainSettings, settings).data_seed, config.is_rbm(settings)
    join_cluster(cluster)
    datasets = (
        load_folds(options, clip=clip, seed=seed) if command == "sweep" else [load(options, clip=clip, seed=seed)]
    )
    rbms = [_starting_rbm(place.init_from)] if place.init_from else []
    if rbms:
        settings.setdefault("width", len(rbms[0].hidden_bias))
    resolved = config.resolve(command, datasets[0], settings)
    is_writer = jax.process_index() == 0
    progress = ProgressBar() if is_writer else Progress()
    job = Job(resolved, datasets, Runtime(resolved.execution, progress=progress))

    identity = _identity(job, options, rbms)
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]
    name = re.sub(r"[^\w.-]+", "_", job.dataset.name)
    folder = RunFolder(Path(place.workdir or f"runs/{command}-{name}-{digest}").expanduser())
    data_values = _absolute(vars(options) | {"init_from": place.init_from})
    flagfile = "\n".join(
        [f"# rbm-jax {command} --flagfile=THIS_FILE", *flags.as_flags(data_values | resolved.values()), ""]
    )
    with contextlib.ExitStack() as stack:
        stack.callback(folder.release)
        record, journal_records = _open(folder, identity, flagfile, progress)
        if record is None:
            keeper = CheckpointKeeper(folder.checkpoints if is_writer else None, place.checkpoint_seconds)
            job.runtime.journal = Journal(journal_records, keeper)
            stack.callback(progress.close)
            repeat = {k: v for k, v in _absolute(given).items() if k in data_values or k in resolved.values()}
            with _saving_on_stop(job.runtime.journal, keeper, folder):
                result: Result = _JOBS[command](job, *[rbms] * bool(rbms))
                if is_writer:
                    write_outputs(
                        folder, result, job.dataset, shlex.join(["rbm-jax", command, *flags.as_flags(repeat)])
                    )
            record = result.record
    if is_writer:
        print(f"{text.terminal_report(record)}\n\nReport: {folder.path / REPORT_FILE}")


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


def _identity(job: Job, options: DataOptions, rbms: list[RBMParams]) -> dict[str, Any]:
    """Returns all that decides a run's results. The data counts by its content, not by its path."""
    schema = job.dataset.schema
    start = hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(rbms))).hexdigest()[:16]
    identity = {"command": job.config.command, "data": job.fingerprint, "fold": options.fold}
    more = {"binarize": schema.scaling.threshold, "task": schema.task, "init_from": start if rbms else None}
    return {name: text.plain(value) for name, value in (identity | more | job.config.values()).items()}


def _open(
    folder: RunFolder, identity: dict[str, Any], flagfile: str, progress: Progress
) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """Returns a finished run's results, or else the records to resume from. Process 0 tells the others."""
    outcome: Any = None
    if jax.process_index() == 0:
        try:
            finished = folder.claim(identity, flagfile)
            outcome = finished, {} if finished else folder.checkpoints.load(progress.say)
        except Error as error:
            outcome = error
    outcome = devices.from_every_host(outcome)[0]
    if isinstance(outcome, Error):
        raise outcome
    if any(outcome):
        progress.say(f"This run has finished, in {folder.path}." if outcome[0] else f"Resuming in {folder.path}.")
    return outcome


@contextlib.contextmanager
def _saving_on_stop(journal: Journal, keeper: CheckpointKeeper, folder: RunFolder) -> Iterator[None]:
    with keeper.catching_signals():
        try:
            yield
        except KeyboardInterrupt:
            journal.save()
            message = f"Stopped, and saved in {folder.path}. Run the same command again to resume."
            raise Stopped(message, 128 + keeper.stop_signal) from None
        except DivergedError as error:
            journal.save()
            raise DivergedError(
                f"{error} Set --learning_rate, and use another --workdir: {folder.path} keeps the last good state."
            ) from None
        except Error:
            if jax.process_index() == 0:
                folder.abandon()
            raise
