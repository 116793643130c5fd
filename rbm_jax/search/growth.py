"""Grows models through a list of widths, keeping what they have learnt (the paper's section 3)."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

import jax

from rbm_jax.maths.padding import capacity_for
from rbm_jax.search import memory
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Scorer
from rbm_jax.training.candidates import Learnt
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer


def ladder(max_width: int) -> list[int]:
    """Returns 2, 4, 8, 12, 16, 24, 32, 48 and so on, ending at `max_width`."""
    widths = [2, 4, 8, 12]
    while widths[-1] < max_width:
        widths.append(capacity_for(widths[-1] + 1))
    return [*(width for width in widths if width < max_width), max_width]


def grow(
    trainer: Trainer,
    scorer: Scorer,
    splits: Sequence[Split],
    widths: Sequence[int],
    seeds: Sequence[int],
    scored: Container[int],
) -> Iterator[Rung]:
    """Yields a rung at each `scored` width. The caller stops the growth by leaving the loop."""
    model, journal = trainer.model, trainer.runtime.journal
    memory.check_fits(scorer, splits[0], trainer.runtime.memory, widths[-1], len(seeds))
    stored = journal.records.get("grown", {"width": 0, "members": [[None] * len(seeds)] * len(splits)})
    parents = [
        [arrays and Learnt.from_arrays(model, split.data, stored["width"], arrays) for arrays in members]
        for split, members in zip(splits, stored["members"], strict=True)
    ]
    for width in widths:
        name = f"rung/{width}"
        if width <= stored["width"]:
            trainer.runtime.progress.skip(len(seeds) * sum(trainer.cost(split, [width]) for split in splits))
            record = journal.records.get(name)
        else:
            trained = []
            for number, split in enumerate(splits):
                pairs = zip(seeds, parents[number], strict=True)
                candidates = [trainer.candidate(width, seed, parent=parent) for seed, parent in pairs]
                parents[number] = trainer.fit(f"growing/{number}", split, candidates, shuffle=width)
                trained.append(list(zip(candidates, parents[number], strict=True)))
            records: dict[str, Any] = {"grown": {"width": width, "members": [[p.arrays() for p in s] for s in parents]}}
            if width in scored:
                points = list(map(scorer.points, trained, splits))
                record = records[name] = {"points": points, "params": jax.tree.leaves(parents[0][0].params)}
            journal.write(records, drop=[f"growing/{number}" for number in range(len(splits))])
            journal.tick()
        if width in scored and record:
            yield Rung(record["points"], Learnt.from_arrays(model, splits[0].data, width, record["params"]))
