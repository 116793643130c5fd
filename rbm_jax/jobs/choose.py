"""`choose`: searches for the width on validation rows, then trains the answer on all the training rows."""

import dataclasses
import functools
from typing import Any

from threadpoolctl import threadpool_limits

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs import curves, likelihood, parts
from rbm_jax.jobs.comparison import Comparison
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.final import Final, idle_in, retrain, retraining
from rbm_jax.jobs.record import Findings, report_rows
from rbm_jax.maths.padding import coarse_capacity_for
from rbm_jax.search.curve import Rung
from rbm_jax.search.growth import grow, ladder
from rbm_jax.search.likelihood import LikelihoodSearch
from rbm_jax.search.question import Question
from rbm_jax.search.tuned import Finish, TunedSearch
from rbm_jax.search.tuning import Trial, Tuner
from rbm_jax.training import devices
from rbm_jax.training.candidates import Candidate, Learnt
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.splits import Split

# With fewer validation rows than this, further folds of the training rows take their turn.
_LEAST_VALIDATION_ROWS = {"ladder": 2000, "tuned": 3000}
_FINAL_FACTOR = 3
# In rows x features. Below this, padding narrow models to the first width costs less than compiling for them.
_BRIEF_WORK, _UNIT_OVERHEAD = 5e7, 64

Answer = tuple[list[Rung], Final, dict[str, Any]]


def run(config: Config, dataset: Dataset, runtime: Runtime) -> Findings:
    search = _by_ladder if config.plan.search == "ladder" else _by_tuning
    least_rows = min(_LEAST_VALIDATION_ROWS[config.plan.search], config.run.validation_rows)
    if search is _by_tuning and likelihood.applies(config):
        least_rows = min(least_rows, likelihood.validation_rows(dataset))
    splits = parts.validation_splits(config, dataset, least_rows)
    whole, question = parts.whole_split(config, dataset), parts.question_for(config, dataset, splits)
    work = sum(config.training.num_steps(len(one.train)) * one.data.batch_size for one in splits) * len(config.seeds)
    is_brief = work * (whole.data.num_features + _UNIT_OVERHEAD) < _BRIEF_WORK
    capacity_for = functools.partial(coarse_capacity_for, least=32 if is_brief else 1)
    trainer, scorer = parts.trainer_and_scorer(config, whole, runtime, capacity_for)
    # After each of the host's small products, BLAS's idle threads would spin on the cores that train.
    with threadpool_limits(1, "blas"), Comparison(scorer, runtime, splits, whole) as comparison:
        rungs, final, selection = search(
            config, Tuner(trainer, scorer, splits, config.seeds, config.tuned), question, whole
        )
        runtime.progress.close()
        more = {"selection": selection} | comparison.finish(rungs, final)
    return Findings(scorer, splits[0], rungs, curves.rows_of(config, rungs, splits[0]), final, more)


def _by_ladder(config: Config, tuner: Tuner, question: Question, whole: Split) -> Answer:
    trainer, splits, seeds = tuner.trainer, tuner.splits, config.seeds
    widths, rungs = ladder(config.plan.max_width), []
    growth = grow(trainer, tuner.scorer, splits, widths, seeds, widths)
    for width in widths:
        trainer.runtime.progress.begin(f"width {width}", len(seeds) * sum(trainer.cost(s, [width]) for s in splits))
        rungs.append(next(growth))
        report_rows(trainer.runtime, curves.rows_of(config, rungs[-2:], splits[0]), width)
        selection = curves.plateau_selection(question, rungs)
        if selection["stopped"] or selection.get("reached"):
            break
    chosen = rungs[widths.index(selection["width"])].learnt
    trainer = retraining(trainer, config.plan.retrain_epochs, _FINAL_FACTOR)
    candidate = trainer.candidate(chosen.width, seeds[0], parent=Learnt(chosen.width, chosen.params))
    return rungs, retrain(trainer, tuner.scorer, whole, candidate), selection


def _by_tuning(config: Config, tuner: Tuner, question: Question, whole: Split) -> Answer:
    scorer, kind, by_likelihood = tuner.scorer, TunedSearch, likelihood.applies(config)
    if by_likelihood:
        tuner, kind = likelihood.search_tuner(tuner, question.tolerance), LikelihoodSearch
    search = kind(tuner, question, config.plan.max_width, "updates" in config.tuned)
    answer = search.best(search.run())
    finish = search.finish()
    learnt = _train_on_all(config, tuner, whole, answer, finish)
    if finish.settling_rate and {"learning_rate", "updates"} <= set(config.tuned) and not config.plan.retrain_epochs:
        learnt = _settled(tuner, whole, answer, learnt, finish.settling_rate)
    if question.is_informative(search.rungs) and not by_likelihood:
        lean = _without_idle_units(tuner, whole, learnt)
        if lean.width < answer.width and search.holds_at(answer, lean.width):
            learnt = lean
    rungs = search.rungs
    report_rows(tuner.trainer.runtime, curves.rows_of(config, rungs, tuner.splits[0]))
    point = devices.once(functools.partial(scorer.evaluate, learnt, whole)) | {"width": learnt.width}
    selection = curves.plateau_selection(question, rungs, learnt.width)
    selection |= {"stopped": search.levelled or selection["stopped"], "converged": search.converged}
    return rungs, Final(learnt, whole, point), selection


def _settled(tuner: Tuner, whole: Split, answer: Trial, learnt: Learnt, share: float) -> Learnt:
    trainer = tuner.trainer.longer(_FINAL_FACTOR).with_settings(patience=None)
    values = tuner.values(answer.setting) | {"learning_rate": share * trainer.update.learning_rate}
    trainer.runtime.progress.begin("settling", trainer.cost(whole, [answer.width]))
    return trainer.fit(
        f"settled/{answer.name}", whole, [Candidate(answer.width, tuner.seeds[0], **values, parent=learnt)]
    )[0]


def _without_idle_units(tuner: Tuner, whole: Split, learnt: Learnt) -> Learnt:
    """The others stand in exactly for a constant or duplicate unit, so the model needs no more training."""
    while learnt.width > 1 and (idle := sum(map(len, idle_in(tuner.scorer, whole, learnt, removable=True).values()))):
        learnt = tuner.parent_for(learnt, whole, max(1, learnt.width - idle))
    return learnt


def _train_on_all(config: Config, tuner: Tuner, whole: Split, answer: Trial, finish: Finish) -> Learnt:
    """Goes on from the answer at its own rate and at a gentle one, and judges them on training rows."""
    effort = max(_FINAL_FACTOR * answer.effort, finish.least_effort * ("updates" in config.tuned))
    trainer = retraining(tuner.trainer, config.plan.retrain_epochs, effort).with_settings(patience=None)
    start = dataclasses.replace(answer.learnt[0][0], state=None)
    candidates = [Candidate(answer.width, config.seeds[0], **tuner.values(answer.setting), parent=start)]
    if "learning_rate" in config.tuned and finish.gentle_rate:
        rate = finish.gentle_rate * candidates[0].learning_rate
        candidates.append(dataclasses.replace(candidates[0], learning_rate=rate))
    trainer.runtime.progress.begin("final model", trainer.cost(whole, [answer.width] * len(candidates)))
    learnt = trainer.fit(f"final/{answer.name}", whole, candidates, may_diverge=len(candidates) > 1)
    if len(learnt) == 1 or not learnt[0].sound:
        return learnt[-1]
    seen = dataclasses.replace(whole, held_out=whole.train.at_most(config.run.validation_rows))
    points = tuner.scorer.points(list(zip(candidates, learnt, strict=True)), seen)
    usual, gentle = (point["examples"].mean() for point in points)
    return learnt[1] if gentle > usual + finish.margin else learnt[0]
