"""Runs a request in a folder. Asked again, it resumes the run, or shows it if it has finished."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from rbm_jax import trained
from rbm_jax.errors import DivergedError, Error
from rbm_jax.result import Result
from rbm_jax.running.identity import DEFAULT_PARENT, Identity, default_folder, identify
from rbm_jax.running.keeper import CheckpointKeeper, Stopped
from rbm_jax.running.outputs import write_outputs
from rbm_jax.running.request import Prepared, Request
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.storage.files import NewerFormatError
from rbm_jax.storage.model_file import MODEL_FILE
from rbm_jax.storage.run_folder import RECORDS_FILE, RESULTS_FILE, RunFolder
from rbm_jax.training import devices
from rbm_jax.training.journal import Journal, Records
from rbm_jax.training.progress import Progress


@dataclasses.dataclass(frozen=True)
class FolderSettings:
    workdir: str | None = setting(None, "The run's folder. By default one under runs/, named after the settings.")
    checkpoint_seconds: float = setting(50.0, "The time between checkpoints.", at_least=0)
    init_from: str | None = setting(None, "Start the MLP from the RBM in this run's folder.")

    def __post_init__(self) -> None:
        check_settings(self)
        if re.match(r"[a-zA-Z][a-zA-Z0-9+]+:/", self.workdir or ""):
            raise SettingError(
                "workdir",
                f"must be a local folder, not {self.workdir}: a run needs locks and atomic renames. "
                "Run on a disk, and copy the folder afterwards.",
            )


def run_in_folder(request: Request, place: FolderSettings, progress: Progress) -> tuple[Result, Path]:
    """Every process calls it. Only process 0 touches the folder, and it tells the others what it found."""
    path = Path(place.workdir).expanduser() if place.workdir else None
    legacy = devices.on_first_host(lambda: _has_version_1_folder(request, path))
    prepared = request.prepare(legacy)
    identity = identify(request, prepared, legacy)
    folder = working = RunFolder(path or default_folder(identity, prepared))
    model: trained.TrainedModel | None = None

    def open_folder() -> tuple[dict[str, Any] | None, Records]:
        nonlocal working, model
        working = folder.claim(identity, request.flagfile(prepared))
        if record := working.results():
            progress.say(f"This run has finished, in {folder.path}.")
            if "own_code" in identity:  # No file holds such a model, so its finished records are replayed.
                return record, folder.kept_records(progress.say)
            model = _finished_model(folder, prepared, progress)
            return record, {}
        if records := working.checkpoints.load(progress.say):
            progress.say(f"Resuming in {folder.path}.")
        elif narrower := (folder if working is not folder else None if path else _narrower_run(identity)):
            progress.say(f"Going on from the finished search in {narrower.path}.")
            records = narrower.kept_records(progress.say)
        return None, records

    with contextlib.closing(folder):
        record, records = devices.on_first_host(open_folder)
        if record and "own_code" in identity:
            return Result(record, prepared.run(Journal(records), progress).model), folder.path
        if record:
            for row in record["rows"]:
                progress.row(row)
            return Result(record, model), folder.path
        keeper = CheckpointKeeper(working.checkpoints, place.checkpoint_seconds)
        journal = Journal(records, keeper)

        def finish() -> None:
            keeps = (request.command == "choose" and not legacy) or "own_code" in identity
            write_outputs(working, result, prepared.datasets[0], request.as_typed(), journal.records if keeps else None)
            folder.adopt_wider()

        with _saving_on_stop(journal, keeper, working, folder.path):
            result = prepared.run(journal, progress)
            devices.on_first_host(finish)
    return result, folder.path


def _has_version_1_folder(request: Request, path: Path | None) -> bool:
    if path:
        return RunFolder(path).version() == 1
    if all(RunFolder(old).version() != 1 for old in DEFAULT_PARENT.glob(f"{request.command}-*")):
        return False
    try:
        prepared = request.prepare(legacy=True)
    except Error:
        return False
    folder = RunFolder(default_folder(identify(request, prepared, legacy=True), prepared))
    with contextlib.suppress(Error):
        if _is_renamed(trained.load(folder.path), prepared):
            return False
    return folder.version() == 1


def _narrower_run(identity: Identity) -> RunFolder | None:
    """Returns the finished `choose` under runs/ that went furthest, of those with only a lower max_width."""
    folders = [RunFolder(path.parent) for path in DEFAULT_PARENT.glob(f"choose-*/{RECORDS_FILE}")]
    best = max(folders, key=lambda folder: folder.width_below(identity), default=None)
    return best if best and best.width_below(identity) else None


def _is_renamed(model: trained.TrainedModel, prepared: Prepared) -> bool:
    """A version 1 fingerprint leaves out the columns' names."""
    return model._schema.feature_names != prepared.datasets[0].schema.feature_names


def _finished_model(folder: RunFolder, prepared: Prepared, progress: Progress) -> trained.TrainedModel | None:
    if len(prepared.datasets) > 1:
        return None
    path = folder.path / MODEL_FILE
    cure = f"To get it back, restore a copy, or delete {folder.path / RESULTS_FILE} and run this again to retrain it."
    if not os.path.exists(path):
        progress.say(f"Warning: {path} is missing. {cure}")
        return None
    try:
        model = trained.load(path)
    except NewerFormatError:
        raise
    except Error:
        raise Error(f"This run has finished, but {path} is damaged. {cure}") from None
    if folder.version() == 1 and _is_renamed(model, prepared):
        raise Error(f"{folder.path} holds a different run: its data has other column names. Use another --workdir.")
    return model


@contextlib.contextmanager
def _saving_on_stop(journal: Journal, keeper: CheckpointKeeper, working: RunFolder, path: Path) -> Iterator[None]:
    with keeper.catching_signals():
        try:
            yield
        except KeyboardInterrupt:
            journal.save()
            message = f"Stopped, and saved in {path}. Run the same command again to resume."
            raise Stopped(message, keeper.stop_signal) from None
        except DivergedError as error:
            journal.save()
            raise DivergedError(
                f"{error} Set --learning_rate, and use another --workdir: {path} keeps the last good state."
            ) from None
        except Exception as error:
            # Finished work outlives a failure in a callback. Several processes can save only together.
            if not isinstance(error, Error) and journal.records and jax.process_count() == 1:
                with contextlib.suppress(Exception):
                    journal.save()
            if jax.process_index() == 0:
                working.abandon()
            raise
