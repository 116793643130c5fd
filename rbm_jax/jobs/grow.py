"""`grow`: the paper's Algorithm 1."""

import itertools
from collections.abc import Sequence
from typing import Any

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs import curves, parts
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.final import Final, retrain, retraining
from rbm_jax.jobs.record import Findings, report_rows
from rbm_jax.search.curve import Rung, paper_rule_fires
from rbm_jax.search.growth import grow
from rbm_jax.search.memory import check_fits
from rbm_jax.search.question import Question
from rbm_jax.search.sweep import sweep
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.shapes import shapes_at
from rbm_jax.training.splits import Split

_SCRATCH_FACTOR = 10  # The paper trains 100 epochs from scratch, and 10 a unit when growing.


def run(config: Config, dataset: Dataset, runtime: Runtime) -> Findings:
    plan, seeds, (split,) = config.plan, config.seeds, parts.search_splits(config, [dataset], runtime)
    (trainer, scorer), question = (
        parts.trainer_and_scorer(config, split, runtime),
        parts.question_for(config, dataset, [split]),
    )
    check_fits(scorer, split, runtime.memory, max((plan.max_width, *plan.scratch_widths)), len(seeds))
    widths = range(1, plan.max_width + 1)
    checked = sorted({*range(plan.check_every, plan.max_width, plan.check_every), plan.max_width})
    if plan.rule == "threshold" and config.score.name == "accuracy":
        _warn_if_rule_cannot_fire(config, runtime, split, checked)
    runtime.progress.begin("grow", len(seeds) * trainer.cost(split, widths))
    rungs: list[Rung] = []
    selection: dict[str, Any] = {"stopped": False}
    for rung in grow(trainer, scorer, [split], widths, seeds, checked):
        rungs.append(rung)
        report_rows(runtime, curves.rows_of(config, rungs[-2:], split), rung.width)
        if not selection["stopped"]:
            selection = _apply_rule(config, question, rungs, split)
        if selection["stopped"] and not plan.run_past_stop:
            break
    final, more = Final.of(rungs[checked.index(selection["width"])], split), dict[str, Any](selection=selection)
    scratch = retraining(trainer, plan.retrain_epochs, _SCRATCH_FACTOR)
    if plan.scratch_widths:
        groups = [[scratch.candidate(width, seed) for seed in seeds] for width in sorted(set(plan.scratch_widths))]
        more["from_scratch"] = curves.curve_of(config, sweep("from scratch", scratch, scorer, [split], groups), split)
    if plan.retrain:
        final = retrain(
            scratch, scorer, parts.whole_split(config, dataset), scratch.candidate(selection["width"], seeds[0])
        )
    return Findings(scorer, split, rungs, curves.rows_of(config, rungs, split), final, more)


def _apply_rule(config: Config, question: Question, rungs: Sequence[Rung], split: Split) -> dict[str, Any]:
    """Returns the selection if growth ended at the last rung."""
    plan, last = config.plan, rungs[-1].width
    if plan.rule == "plateau":
        selection = curves.plateau_selection(question, rungs)
        return selection if selection["stopped"] else selection | {"width": last}
    fired = paper_rule_fires(curves.curve_of(config, rungs[-2:], split)[-1]["measure"], plan.threshold)
    return {"rule": "threshold", "stopped": fired, "threshold": plan.threshold, "width": last}


def _warn_if_rule_cannot_fire(config: Config, runtime: Runtime, split: Split, checked: Sequence[int]) -> None:
    model = config.model
    shapes = [shapes_at(model, split.data, width)[0] for width in [0, *checked][-3:]]
    most_added = max(model.num_params(b) - model.num_params(a) for a, b in itertools.pairwise(shapes))
    least_measure = 1 / (len(split.held_out) * len(config.seeds) * most_added)
    if least_measure >= config.plan.threshold:
        runtime.warn(
            f"The stopping rule cannot fire: one more correct row of {len(split.held_out):,} already gives "
            f"M = {least_measure:.2g}, above the threshold of {config.plan.threshold:g}. Raise --threshold "
            "or --check_every, or use --rule=plateau."
        )
