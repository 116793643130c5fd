"""`choose`: grows along a ladder until the validation curve levels off, then trains the answer."""

from rbm_jax.jobs.comparison import Comparison
from rbm_jax.jobs.job import Job
from rbm_jax.jobs.result import conclude, plateau_selection
from rbm_jax.result import Result
from rbm_jax.search.growth import grow, ladder

# With fewer validation rows than this, further folds of the training rows take their turn.
_LEAST_VALIDATION_ROWS = 2000
_FINAL_FACTOR = 3


def run(job: Job) -> Result:
    plan, progress = job.config.plan, job.runtime.progress
    splits = job.validation_splits(job.dataset, min(_LEAST_VALIDATION_ROWS, job.config.run.validation_rows))
    widths, rungs = ladder(plan.max_width), []
    growth = grow(job.scorer, splits, widths, job.seeds, widths)
    with Comparison(job, splits) as comparison:
        for width in widths:
            progress.begin(f"{width} units", len(job.seeds) * sum(job.trainer.cost(s, [width]) for s in splits))
            rungs.append(next(growth))
            verdict = job.judge(rungs)
            if verdict.levelled:
                break
        selected = rungs[widths.index(verdict.width)]
        final = job.retrain(job.longer(plan.retrain_epochs, _FINAL_FACTOR), selected.width, selected.params)
        progress.close()
        compared = comparison.finish(rungs, final[0])
    selection = plateau_selection(job, verdict) | {"width": verdict.width}
    return conclude(job, rungs, splits, final, selection=selection, **compared)
