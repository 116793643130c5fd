"""The one way in to the four runs."""

from collections.abc import Sequence

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs import choose, grow, sweep, train
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.job import Job
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.result import Result
from rbm_jax.training.runtime import Runtime


def run(config: Config, datasets: Sequence[Dataset], runtime: Runtime, rbms: Sequence[RBMParams] = ()) -> Result:
    """`datasets` has several entries only for a sweep over all the OCR folds. `rbms` start `train`'s MLP."""
    job = Job(config, datasets, runtime)
    if config.command == "train":
        return train.run(job, rbms)
    return {"choose": choose.run, "sweep": sweep.run, "grow": grow.run}[config.command](job)
