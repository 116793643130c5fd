"""Trains many widths and seeds from scratch at once (the paper's section 2)."""

from collections.abc import Callable, Sequence

import jax

from rbm_jax.search import memory
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Scorer
from rbm_jax.training import devices, member
from rbm_jax.training.member import Member
from rbm_jax.training.trainer import Split


def sweep(
    name: str,
    scorer: Scorer,
    splits: Sequence[Split],
    widths: Sequence[int],
    seeds: Sequence[int],
    *,
    start: Callable[[int, int], Member] | None = None,
    keep_history: bool = False,
) -> list[Rung]:
    """Returns a rung for each width. `start(width, seed)` replaces the random start."""
    trainer, journal = scorer.trainer, scorer.trainer.runtime.journal
    memory.check_fits(scorer, splits[0], max(widths))
    pairs = [(width, seed) for width in widths for seed in seeds]
    trainer.runtime.progress.begin(name, len(seeds) * sum(trainer.cost(split, widths) for split in splits))

    def run_part(number: int, split: Split, part: list[tuple[int, int]]) -> None:
        training = f"{name}/{number}/training {part[0]} to {part[-1]}"
        part_widths, part_seeds = zip(*part, strict=True)
        members, histories = trainer.fit(
            training,
            split,
            part_widths,
            part_seeds,
            keep_history=keep_history,
            start=None if start is None else lambda n: start(*part[n]),
        )
        waiting = [n for n, pair in enumerate(part) if f"{name}/{number}/{pair}" not in journal.records]
        # Scoring goes in waves, between which the run can save or stop.
        wave = 2 * max(devices.from_every_host(devices.num_workers())) * jax.process_count()
        for numbers in (waiting[first : first + wave] for first in range(0, len(waiting), wave)):
            for n, point in zip(numbers, scorer.points([members[n] for n in numbers], split), strict=True):
                record: dict[str, object] = {"point": point | ({"history": histories[n]} if histories[n] else {})}
                if (number, part[n][1]) == (0, seeds[0]):
                    record["params"] = jax.tree.leaves(member.unpadded(trainer.model, split.data, members[n]))
                journal.write({f"{name}/{number}/{part[n]}": record})
            journal.tick()
        journal.write({}, drop=[training])

    for number, split in enumerate(splits):
        for part in memory.in_parts(scorer, split, pairs):
            if all(f"{name}/{number}/{pair}" in journal.records for pair in part):
                trainer.runtime.progress.skip(trainer.cost(split, [width for width, _ in part]))
            else:
                run_part(number, split, part)

    def rung(width: int) -> Rung:
        records = [[journal.records[f"{name}/{n}/{width, seed}"] for seed in seeds] for n in range(len(splits))]
        params = trainer.restore_params(splits[0], records[0][0]["params"])
        return Rung([[record["point"] for record in split] for split in records], params)

    return [rung(width) for width in widths]
