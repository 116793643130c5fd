"""`train`: one width."""

from collections.abc import Sequence
from typing import Any

import jax

from rbm_jax.data.dataset import Dataset
from rbm_jax.errors import Error
from rbm_jax.jobs import curves, likelihood, parts
from rbm_jax.jobs.config import Config, build
from rbm_jax.jobs.final import Final
from rbm_jax.jobs.record import Findings, report_rows
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.models.mlp import MLP
from rbm_jax.models.pretraining import start_from_rbms, train_stack
from rbm_jax.models.rbm import RBM
from rbm_jax.models.recipes import PRETRAINING
from rbm_jax.search.evolution import evolve_rates
from rbm_jax.search.memory import check_fits
from rbm_jax.search.sweep import sweep
from rbm_jax.settings import SettingError
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.trainer import Trainer


def run(config: Config, dataset: Dataset, runtime: Runtime, rbms: Sequence[RBMParams] = ()) -> Findings:
    """`rbms`, if given, are the MLP's starting hidden layers."""
    plan, model, seeds = config.plan, config.model, config.seeds
    if (rbms or plan.pretrain or plan.generations) and not isinstance(model, MLP):
        raise Error("Starting from RBMs and evolving learning rates are for the MLP. Set the model to mlp.")
    if rbms and plan.pretrain:
        raise SettingError("pretrain", "trains new RBMs, so it cannot be used with ones that are given.")
    stops_early = config.training.patience is not None
    split = parts.validation_splits(config, dataset)[0] if stops_early else parts.whole_split(config, dataset)
    trainer, scorer = parts.trainer_and_scorer(config, split, runtime)
    check_fits(scorer, split, runtime.memory, plan.width, plan.population if plan.generations else 1)
    if likelihood.applies(config):
        trainer = likelihood.with_tuned_decay(config, dataset, trainer, scorer)
    parents: dict[int, Any] = dict.fromkeys(seeds)
    if (rbms or plan.pretrain) and isinstance(model, MLP):
        below = Trainer(RBM(), build(UpdateSettings, PRETRAINING), build(TrainSettings, PRETRAINING), runtime)
        for seed in seeds:
            stack = rbms or train_stack(below, split.train, [*[plan.width] * model.depth, *model.fixed_layers], seed)
            parents[seed] = start_from_rbms(model, split.data, plan.width, seed, stack)
    rates, more = None, dict[str, Any]()
    if plan.generations:
        validation = parts.validation_splits(config, dataset)[0]
        rates, losses = evolve_rates(trainer, validation, plan.width, seeds[0], plan.generations, plan.population)
        factors = [float(rate) for rate in jax.tree.leaves(rates)]
        more["evolution"] = {"layer_rates": factors[::2], "bias_rates": factors[1::2], "losses": losses}
    candidates = [trainer.candidate(plan.width, seed, parent=parents[seed], rates=rates) for seed in seeds]
    rungs = sweep("train", trainer, scorer, [split], [candidates], keep_history=True)
    if likelihood.applies(config):
        likelihood.check_held_out(config, dataset, trainer, scorer, Final.of(rungs[0], split))
    rows = report_rows(runtime, curves.rows_of(config, rungs, split))
    return Findings(scorer, split, rungs, rows, Final.of(rungs[0], split), more)
