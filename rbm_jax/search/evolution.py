"""The lecture's evolutionary search for a learning rate for each layer's weights and biases."""

import dataclasses
import functools

import jax
import numpy as np
from jaxtyping import PyTree

from rbm_jax.errors import DivergedError
from rbm_jax.training.shapes import shapes_at
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer
from rbm_jax.training.watch import Monitor

_MUTATION = 1.0  # The standard deviation of a change in log rate.


def evolve_rates(
    trainer: Trainer, split: Split, width: int, seed: int, generations: int, size: int
) -> tuple[PyTree, list[float]]:
    """Returns the best factors on the learning rate, and each generation's best validation loss.

    A generation trains under `vmap` from one start, so its members differ in their rates alone. The
    best quarter survive, and the rest are replaced by their crossed and mutated children.
    """
    trainer = dataclasses.replace(trainer, layout="vmap")
    journal, monitor = trainer.runtime.journal, Monitor(trainer.model, split, trainer.settings)
    rates, tree = jax.tree.flatten(trainer.model.rates(shapes_at(trainer.model, split.data, width)[0]))
    rng = np.random.default_rng(seed)

    def losses(genes: np.ndarray) -> np.ndarray:
        candidates = [trainer.candidate(width, seed, rates=jax.tree.unflatten(tree, one)) for one in genes]
        trained = trainer.fit("generation", split, candidates, may_diverge=True)
        journal.write({}, drop=["generation"])
        found = [monitor.measures(one)["validation_loss"] if one.sound else np.inf for one in trained]
        return np.nan_to_num(found, nan=np.inf, posinf=np.inf)

    trainer.runtime.progress.begin("evolve", generations * trainer.cost(split, [width] * size))
    parents, best_losses = np.array([rates]), []
    for generation in range(generations):
        shape = size - len(parents), len(rates)
        crossed = parents[rng.integers(len(parents), size=shape), np.arange(len(rates))]
        genes = np.vstack([parents, crossed * np.exp(rng.normal(0, _MUTATION, shape))]).astype(np.float32)
        fitness = journal.remember(f"generation/{generation}", functools.partial(losses, genes))
        if np.isinf(fitness).all():
            raise DivergedError("Every member of a generation diverged. Lower the learning rate.")
        parents = genes[np.argsort(fitness, kind="stable")[: max(1, size // 4)]]
        best_losses.append(float(fitness.min()))
    return jax.tree.unflatten(tree, parents[0]), best_losses
