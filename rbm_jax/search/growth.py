"""Grows models through a list of widths, keeping what they have learnt (the paper's section 3)."""

from collections.abc import Container, Iterator, Sequence

import jax

from rbm_jax.maths.padding import capacity_for
from rbm_jax.search import memory
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Scorer
from rbm_jax.training import member
from rbm_jax.training.member import Member
from rbm_jax.training.trainer import Split


def ladder(max_width: int) -> list[int]:
    """Returns 2, 4, 8, 12, 16, 24, 32, 48 and so on, ending at `max_width`."""
    widths = [2, 4, 8, 12]
    while widths[-1] < max_width:
        widths.append(capacity_for(widths[-1] + 1))
    return [*(width for width in widths if width < max_width), max_width]


def grow(
    scorer: Scorer,
    splits: Sequence[Split],
    widths: Sequence[int],
    seeds: Sequence[int],
    scored: Container[int],
) -> Iterator[Rung]:
    """Yields a rung at each `scored` width. The caller stops the growth by leaving the loop."""
    trainer, journal = scorer.trainer, scorer.trainer.runtime.journal
    memory.check_fits(scorer, splits[0], widths[-1], len(seeds))

    def train(number: int, split: Split, width: int) -> list[Member]:
        def widened(seed_number: int) -> Member:
            (narrow,) = trainer.restore(split, [journal.records["grown"]["members"][number][seed_number]])
            return member.widen(trainer.model, split.data, narrow, trainer.spawn(split, width, seeds[seed_number]))

        start = widened if "grown" in journal.records else None
        return trainer.fit(f"growing/{number}", split, [width] * len(seeds), seeds, start=start, shuffle=width)[0]

    for width in widths:
        if width > journal.records.get("grown", {"width": 0})["width"]:
            trained = [train(number, split, width) for number, split in enumerate(splits)]
            leaves = [[jax.tree.leaves(one) for one in members] for members in trained]
            records: dict[str, dict[str, object]] = {"grown": {"width": width, "members": leaves}}
            if width in scored:
                records[f"rung/{width}"] = {
                    "points": [scorer.points(*pair) for pair in zip(trained, splits, strict=True)],
                    "params": jax.tree.leaves(member.unpadded(trainer.model, splits[0].data, trained[0][0])),
                }
            journal.write(records, drop=[f"growing/{number}" for number in range(len(splits))])
            journal.tick()
        else:
            trainer.runtime.progress.skip(len(seeds) * sum(trainer.cost(split, [width]) for split in splits))
        if width in scored:
            record = journal.records[f"rung/{width}"]
            yield Rung(record["points"], trainer.restore_params(splits[0], record["params"]))
