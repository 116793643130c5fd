"""`sweep`: many widths from scratch."""

from rbm_jax.jobs.job import Job
from rbm_jax.jobs.result import conclude, plateau_selection
from rbm_jax.result import Result
from rbm_jax.search.sweep import sweep


def run(job: Job) -> Result:
    widths, splits = sorted({int(width) for width in job.config.plan.widths}), job.search_splits()
    rungs = sweep("sweep", job.scorer, splits, widths, job.seeds, keep_history=job.config.model.supervised)
    verdict = job.judge(rungs)
    final = (rungs[widths.index(verdict.width)], splits[0]) if len(splits) == 1 else None
    selection = plateau_selection(job, verdict) | {"width": verdict.width}
    return conclude(job, rungs, splits, final, selection=selection)
