"""`choose`, `sweep`, `grow` and `train`: a job in a folder, which resumes if it is run again."""

from typing import Any

import jax

from rbm_jax.commands import flags
from rbm_jax.commands.backend import ClusterSettings, join_cluster
from rbm_jax.data.options import DataOptions
from rbm_jax.jobs import config
from rbm_jax.models.recipes import RECIPES, recipe_values
from rbm_jax.running.in_folder import FolderSettings, run_in_folder
from rbm_jax.running.progress_bar import ProgressBar
from rbm_jax.running.request import Request
from rbm_jax.storage.run_folder import REPORT_FILE
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.progress import Progress
from rbm_jax.training.runtime import ExecutionSettings
from rbm_jax.training.settings import TrainSettings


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
    stage = "tuned" if command == "choose" else command
    cases = {f"{r} {m}": recipe_values(r, m, "accuracy", stage) for r in RECIPES for m in config.MODELS}
    likelihood = recipe_values("tuned", "rbm", "likelihood", stage)
    return cases | {"tuned likelihood": likelihood}


def run(command: str, given: dict[str, Any]) -> None:
    place, cluster = config.build(FolderSettings, given), config.build(ClusterSettings, given)
    outer = {"workdir", "checkpoint_seconds", *config.field_names(ClusterSettings)}
    request = Request(command, {name: value for name, value in given.items() if name not in outer})
    join_cluster(cluster)
    is_first = jax.process_index() == 0
    result, folder = run_in_folder(request, place, ProgressBar() if is_first else Progress())
    if is_first:
        print(f"{result}\n\nReport: {folder / REPORT_FILE}")
