"""Trains many widths, seeds and settings at once (the paper's section 2)."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax

from rbm_jax.errors import DivergedError
from rbm_jax.search import memory
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Scorer
from rbm_jax.training import devices
from rbm_jax.training.candidates import Candidate, Learnt
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer


def sweep(
    name: str,
    trainer: Trainer,
    scorer: Scorer,
    splits: Sequence[Split],
    groups: Sequence[Sequence[Candidate]],
    *,
    keep_history: bool = False,
) -> list[Rung]:
    """Returns a rung for each group of candidates, which differ in their seeds alone.

    Where rates and decays vary, a group that diverges is left out with a warning, and the others go on.
    """
    runtime, candidates = trainer.runtime, [one for group in groups for one in group]
    memory.check_fits(scorer, splits[0], runtime.memory, max(one.width for one in candidates))
    varied = len({(one.learning_rate, one.weight_decay) for one in candidates}) > 1
    labels = {one: (one.width, one.seed, *(one.learning_rate, one.weight_decay) * varied) for one in candidates}
    runtime.progress.begin(name, sum(trainer.cost(split, [one.width for one in candidates]) for split in splits))
    firsts = {group[0] for group in groups}

    def run_part(number: int, split: Split, part: list[Candidate]) -> dict[Candidate, Any]:
        names = {one: f"{name}/{number}/{labels[one]}" for one in part}
        records = {one: runtime.journal.records[names[one]] for one in part if names[one] in runtime.journal.records}
        if len(records) == len(part):
            runtime.progress.skip(trainer.cost(split, [one.width for one in part]))
            return records
        training = f"{name}/{number}/training {labels[part[0]]} to {labels[part[-1]]}"
        fitted = trainer.fit(training, split, part, keep_history=keep_history, may_diverge=varied)
        trained = list(zip(part, fitted, strict=True))
        lost: dict[Candidate, Any] = {one: {} for one, learnt in trained if not learnt.sound}
        runtime.journal.write({names[one]: {} for one in lost})
        records |= lost
        waiting = (pair for pair in trained if pair[0] not in records)
        # Scoring goes in waves, between which the run can save or stop.
        size = 2 * max(devices.from_every_host(devices.num_workers())) * jax.process_count()
        while wave := list(itertools.islice(waiting, size)):
            for (one, learnt), point in zip(wave, scorer.points(wave, split), strict=True):
                is_kept = number == 0 and one in firsts
                records[one] = {"point": point} | ({"params": jax.tree.leaves(learnt.params)} if is_kept else {})
                runtime.journal.write({names[one]: records[one]})
            runtime.journal.tick()
        runtime.journal.write({}, drop=[training])
        return records

    by_split: list[dict[Candidate, Any]] = [{} for _ in splits]
    for number, split in enumerate(splits):
        for part in memory.in_parts(scorer, split, runtime.memory, candidates):
            by_split[number] |= run_part(number, split, [candidates[n] for n in part])

    def rung(group: Sequence[Candidate]) -> Rung:
        learnt = Learnt.from_arrays(trainer.model, splits[0].data, group[0].width, by_split[0][group[0]]["params"])
        return Rung([[records[one]["point"] for one in group] for records in by_split], learnt, _setting(group[0]))

    sound = [group for group in groups if all(records[one] for records in by_split for one in group)]
    if not sound:
        raise DivergedError("Training diverged at every setting. Lower the learning rate.")
    for one in (group[0] for group in groups if group not in sound):
        runtime.warn(f"Width {one.width} diverged at rate {one.learning_rate:g} and decay {one.weight_decay:g}.")
    return list(map(rung, sound))


def _setting(one: Candidate) -> dict[str, float]:
    return {"learning_rate": one.learning_rate, "weight_decay": one.weight_decay}


def stacked_widths(
    trainer: Trainer, scorer: Scorer, split: Split, groups: Sequence[Sequence[Candidate]]
) -> list[list[int]]:
    """Returns the widths that a sweep of these candidates trains under each `vmap`."""
    candidates = [one for group in groups for one in group]
    parts = [
        [candidates[n].width for n in part]
        for part in memory.in_parts(scorer, split, trainer.runtime.memory, candidates)
    ]
    return sorted(sorted(part[n] for n in stack.numbers) for part in parts for stack in trainer.stacks(split, part))
