"""Estimates memory before any is allocated, and cuts a sweep into parts that fit."""

from collections.abc import Sequence

import jax

from rbm_jax.errors import Error
from rbm_jax.maths.padding import capacity_for
from rbm_jax.search.scoring import BY_LABELS, Scorer
from rbm_jax.training import member
from rbm_jax.training.trainer import Split

# Parameters and two optimizer moments, before and after a block and on the host, and a gradient.
_COPIES_OF_PARAMS = 10
_COPIES_OF_BATCH = 8


def training_bytes(scorer: Scorer, split: Split, width: int) -> int:
    capacity = capacity_for(width)
    size = sum(leaf.size for leaf in jax.tree.leaves(member.shapes_at(scorer.trainer.model, split.data, capacity)))
    activations = split.data.batch_size * (split.data.num_features + capacity)
    return 4 * (_COPIES_OF_PARAMS * size + _COPIES_OF_BATCH * activations)


def scoring_bytes(scorer: Scorer, split: Split, width: int) -> int:
    """Features are held as computed, padded, and on the device."""
    if scorer.trainer.model.supervised or scorer.score not in BY_LABELS:
        return 0
    return 3 * 4 * width * (min(len(split.train), scorer.max_references) + len(split.held_out))


def check_fits(scorer: Scorer, split: Split, width: int, count: int = 1) -> None:
    """Refuses `count` models of this width if they cannot train together."""
    per_device = -(-count // jax.device_count())
    needed = per_device * training_bytes(scorer, split, width) + scoring_bytes(scorer, split, width)
    if needed > (memory := scorer.trainer.runtime.memory):
        raise Error(
            f"Width {width} needs about {needed / 1e9:.3g} GB, and {memory / 1e9:.3g} GB is allowed. "
            "Use a smaller width, fewer seeds or a smaller batch, or raise --memory_gb."
        )


def in_parts(scorer: Scorer, split: Split, pairs: Sequence[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Cuts (width, seed) pairs into runs that leave half the memory to the data and to scoring."""
    parts: list[list[tuple[int, int]]] = []
    room = 0
    for pair in pairs:
        needed = training_bytes(scorer, split, pair[0])
        if needed > room:
            parts.append([])
            room = scorer.trainer.runtime.memory // 2 * jax.device_count()
        parts[-1].append(pair)
        room -= needed
    return parts
