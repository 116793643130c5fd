"""`grow`: the paper's Algorithm 1."""

import itertools
from collections.abc import Sequence
from typing import Any

from rbm_jax.jobs.job import Job
from rbm_jax.jobs.result import conclude, curve_of, plateau_selection
from rbm_jax.result import Result
from rbm_jax.search.curve import Rung, paper_rule_fires, trade_off
from rbm_jax.search.growth import grow
from rbm_jax.search.memory import check_fits
from rbm_jax.search.sweep import sweep
from rbm_jax.training import member
from rbm_jax.training.trainer import Split

_SCRATCH_FACTOR = 10  # The paper trains 100 epochs from scratch, and 10 a unit when growing.


def run(job: Job) -> Result:
    plan, (split,) = job.config.plan, job.search_splits()
    check_fits(job.scorer, split, max((plan.max_width, *plan.scratch_widths)), len(job.seeds))
    widths = range(1, plan.max_width + 1)
    checked = sorted({*range(plan.check_every, plan.max_width, plan.check_every), plan.max_width})
    if plan.rule == "threshold" and job.score == "accuracy":
        _warn_if_rule_cannot_fire(job, split, checked)
    job.runtime.progress.begin("grow", len(job.seeds) * job.trainer.cost(split, widths))
    rungs: list[Rung] = []
    selection: dict[str, Any] = {"stopped": False}
    for rung in grow(job.scorer, [split], widths, job.seeds, checked):
        rungs.append(rung)
        if not selection["stopped"]:
            selection = _apply_rule(job, rungs)
        if selection["stopped"] and not plan.run_past_stop:
            break
    final, more = (rungs[checked.index(selection["width"])], split), {}
    scratch = job.longer(plan.retrain_epochs, _SCRATCH_FACTOR)
    if plan.scratch_widths:
        compared = sweep("from scratch", scratch, [split], sorted(set(plan.scratch_widths)), job.seeds)
        more["from_scratch"] = curve_of(job, compared)
    if plan.retrain:
        final = job.retrain(scratch, final[0].width)
    return conclude(job, rungs, [split], final, selection=selection, **more)


def _apply_rule(job: Job, rungs: Sequence[Rung]) -> dict[str, Any]:
    """Returns the selection if growth ended at the last rung."""
    plan, last = job.config.plan, rungs[-1].width
    if plan.rule == "plateau":
        verdict = job.judge(rungs)
        return plateau_selection(job, verdict) | {"width": verdict.width if verdict.levelled else last}
    measure = trade_off([rung.score for rung in rungs], [rung.num_params for rung in rungs], job.chance)[-1]
    fired = paper_rule_fires(measure, plan.threshold)
    return {"rule": "threshold", "stopped": fired, "threshold": plan.threshold, "width": last}


def _warn_if_rule_cannot_fire(job: Job, split: Split, checked: Sequence[int]) -> None:
    model = job.config.model
    shapes = [member.shapes_at(model, split.data, width)[0] for width in [0, *checked][-3:]]
    most_added = max(model.num_params(b) - model.num_params(a) for a, b in itertools.pairwise(shapes))
    least_measure = 1 / (len(split.held_out) * len(job.seeds) * most_added)
    if least_measure >= job.config.plan.threshold:
        job.warn(
            f"The stopping rule cannot fire: one more correct row of {len(split.held_out):,} already gives "
            f"M = {least_measure:.2g}, above the threshold of {job.config.plan.threshold:g}. Raise --threshold "
            "or --check_every, or use --rule=plateau."
        )
