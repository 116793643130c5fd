"""Estimates memory before any is allocated, and cuts a sweep into parts that fit."""

from collections.abc import Sequence

import jax

from rbm_jax.errors import Error
from rbm_jax.search.scoring import Scorer
from rbm_jax.training.candidates import Candidate, bytes_to_train
from rbm_jax.training.splits import Split


def bytes_needed(scorer: Scorer, split: Split, width: int, count: int = 1) -> int:
    """For k-NN, features are held as computed, padded, and on the device."""
    needed = -(-count // jax.device_count()) * bytes_to_train(scorer.model, split.data, width)
    if scorer.score.needs and not scorer.model.supervised:
        needed += 3 * 4 * width * (min(len(split.train), scorer.max_references) + len(split.held_out))
    return needed


def check_fits(scorer: Scorer, split: Split, memory: int, width: int, count: int = 1) -> None:
    """Refuses `count` models of this width if they cannot train together."""
    if (needed := bytes_needed(scorer, split, width, count)) > memory:
        raise Error(
            f"Width {width} needs about {needed / 1e9:.3g} GB, and {memory / 1e9:.3g} GB is allowed. "
            "Use a smaller width, fewer seeds or a smaller batch, or raise --memory_gb."
        )


def in_parts(scorer: Scorer, split: Split, memory: int, candidates: Sequence[Candidate]) -> list[list[int]]:
    """Cuts the candidates' numbers into runs that leave half the memory to the data and to scoring."""
    parts: list[list[int]] = []
    room = 0
    for number, one in enumerate(candidates):
        needed = bytes_to_train(scorer.model, split.data, one.width)
        if needed > room:
            parts.append([])
            room = memory // 2 * jax.device_count()
        parts[-1].append(number)
        room -= needed
    return parts
