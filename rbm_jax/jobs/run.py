"""The one way in to the four runs."""

from collections.abc import Sequence

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs import choose, grow, sweep, train
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.record import conclude
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.result import Result
from rbm_jax.training.runtime import Runtime


def run(config: Config, datasets: Sequence[Dataset], runtime: Runtime, rbms: Sequence[RBMParams] = ()) -> Result:
    """`datasets` has several entries only for a sweep over all the OCR folds. `rbms` start `train`'s MLP."""
    dataset = datasets[0]
    config.model.check_data(dataset.train)
    if dataset.summary:
        runtime.progress.say(dataset.summary)
    for warning in dataset.warnings:
        runtime.warn(warning)
    match config.command:
        case "train":
            findings = train.run(config, dataset, runtime, rbms)
        case "sweep":
            findings = sweep.run(config, datasets, runtime)
        case _:
            findings = (choose if config.command == "choose" else grow).run(config, dataset, runtime)
    return conclude(config, datasets, runtime, findings)
