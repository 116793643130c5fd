"""`train`: one width."""

from collections.abc import Sequence
from typing import Any

import jax

from rbm_jax.errors import Error
from rbm_jax.jobs.config import build
from rbm_jax.jobs.job import Job
from rbm_jax.jobs.result import conclude
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.models.mlp import MLP
from rbm_jax.models.pretraining import start_from_rbms, train_stack
from rbm_jax.models.rbm import RBM
from rbm_jax.models.recipes import PRETRAINING
from rbm_jax.result import Result
from rbm_jax.search.evolution import evolve_rates
from rbm_jax.search.memory import check_fits
from rbm_jax.search.sweep import sweep
from rbm_jax.settings import SettingError
from rbm_jax.training.member import Member
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.trainer import Trainer


def run(job: Job, rbms: Sequence[RBMParams] = ()) -> Result:
    """`rbms`, if given, are the MLP's starting hidden layers."""
    plan, model, trainer = job.config.plan, job.config.model, job.trainer
    if (rbms or plan.pretrain or plan.generations) and not isinstance(model, MLP):
        raise Error("Starting from RBMs and evolving learning rates are for the MLP. Set the model to mlp.")
    if rbms and plan.pretrain:
        raise SettingError("pretrain", "trains new RBMs, so it cannot be used with ones that are given.")
    stops_early = job.config.training.patience is not None
    split = job.validation_splits(job.dataset)[0] if stops_early else job.test_split
    check_fits(job.scorer, split, plan.width, plan.population if plan.generations else 1)
    stacks = dict.fromkeys(job.seeds, rbms)
    if plan.pretrain and isinstance(model, MLP):
        settings = build(UpdateSettings, PRETRAINING), build(TrainSettings, PRETRAINING)
        widths = [*[plan.width] * model.depth, *model.fixed_layers]
        rbm_trainer = Trainer(RBM(), *settings, job.runtime)
        stacks = {seed: train_stack(rbm_trainer, split.train, widths, seed) for seed in job.seeds}
    rates, more = None, dict[str, Any]()
    if plan.generations:
        validation = job.validation_splits(job.dataset)[0]
        rates, losses = evolve_rates(trainer, validation, plan.width, job.seeds[0], plan.generations, plan.population)
        factors = [float(rate) for rate in jax.tree.leaves(rates)]
        more["evolution"] = {"layer_rates": factors[::2], "bias_rates": factors[1::2], "losses": losses}

    def start(width: int, seed: int) -> Member:
        if stacks[seed]:
            first = start_from_rbms(trainer, split, width, seed, stacks[seed])
        else:
            first = trainer.spawn(split, width, seed)
        return first if rates is None else first.replace(rates=rates)

    rungs = sweep("train", job.scorer, [split], [plan.width], job.seeds, start=start, keep_history=True)
    return conclude(job, rungs, [split], (rungs[0], split), **more)
