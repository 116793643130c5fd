"""Trains a set of members in step, a block at a time, so that a run can stop and resume anywhere."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from rbm_jax.errors import DivergedError, Error
from rbm_jax.maths import padding
from rbm_jax.maths.rows import Rows
from rbm_jax.training import member
from rbm_jax.training.epoch import Block
from rbm_jax.training.member import Member
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.order import batch_positions
from rbm_jax.training.population import Population, step_cost
from rbm_jax.training.protocol import DataSummary, Model, summarise
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.watch import Watch, measure, watched_batch

_BLOCK_ROWS = 1 << 16
_BLOCK_STEPS = 1024
# Rows x features x units that a device takes on between two chances to stop: some seconds' work.
_BLOCK_WORK = {"cpu": 6e10, "accelerator": 2e13}
_HISTORY_POINTS = 20


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Rows to train on, and rows to score on. `name` says what those are, such as "validation"."""

    train: Rows
    held_out: Rows
    name: str
    data: DataSummary


@dataclasses.dataclass(frozen=True)
class _Standing:
    """A training between two blocks. `population` holds the members that are still `live`."""

    step: int
    members: list[Member]
    watches: list[Watch]
    live: list[int]
    population: Population

    def current_members(self) -> list[Member]:
        trained = dict(zip(self.live, self.population.members(), strict=True))
        return [trained.get(number, one) for number, one in enumerate(self.members)]

    def record(self) -> dict[str, Any]:
        members = [jax.tree.leaves(one) for one in self.current_members()]
        return {"step": self.step, "members": members, "watches": [vars(watch) for watch in self.watches]}


@dataclasses.dataclass(frozen=True)
class Trainer:
    model: Model
    update: UpdateSettings
    settings: TrainSettings
    runtime: Runtime
    layout: str | None = None  # Overrides the runtime's.
    capacity_for: Callable[[int], int] = padding.capacity_for

    def split(self, train: Rows, held_out: Rows, name: str, num_classes: int) -> Split:
        data = summarise(train, num_classes, self.settings.rows_per_batch(len(train)))
        return Split(train, held_out, name, data)

    def spawn(self, split: Split, width: int, seed: int) -> Member:
        return member.spawn(self.model, self.update, split.data, width, seed, self.capacity_for(width))

    def restore(self, split: Split, stored: Sequence[list[np.ndarray]]) -> list[Member]:
        """Rebuilds members from lists of their arrays."""
        tree = jax.tree.structure(self.spawn(split, 1, 0))
        return [jax.tree.unflatten(tree, leaves) for leaves in stored]

    def restore_params(self, split: Split, leaves: list[np.ndarray]) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self.spawn(split, 1, 0).params), leaves)

    def cost(self, split: Split, widths: Sequence[int]) -> int:
        """Returns the work of training these widths, in the units that progress is reported in."""
        return self.settings.num_steps(len(split.train)) * sum(map(step_cost, widths))

    def fit(
        self,
        name: str,
        split: Split,
        widths: Sequence[int],
        seeds: Sequence[int],
        *,
        start: Callable[[int], Member] | None = None,
        shuffle: int = 0,
        keep_history: bool = False,
        may_diverge: bool = False,
    ) -> tuple[list[Member], list[list[dict[str, float]]]]:
        """Trains a member for each pair of width and seed. Returns them and their learning curves.

        They stay in the journal under `name` until the caller drops them. `start` gives a member by
        its number, in place of a fresh one. `shuffle` tells this training's row order from others'.
        """
        journal, settings = self.runtime.journal, self.settings
        per_epoch, total = settings.steps_per_epoch(len(split.train)), settings.num_steps(len(split.train))
        stops = settings.patience is not None or settings.target_error is not None
        stride = per_epoch if stops else -(-total // per_epoch // _HISTORY_POINTS) * per_epoch
        watch_every = stride if stops or keep_history else total
        watched = {"train": split.train} | ({split.name: split.held_out} if split.name == "validation" else {})
        batches = {k: watched_batch(rows, split.data) for k, rows in watched.items() if stops or keep_history}

        if record := journal.records.get(name):
            watches = [Watch(**watch) for watch in record["watches"]]
            now = self._stand(record["step"], self.restore(split, record["members"]), watches)
        else:
            start = start or (lambda number: self.spawn(split, widths[number], seeds[number]))
            members = [start(number) for number in range(len(widths))]
            now = self._stand(0, members, [Watch()] * len(members))
        cost = sum(map(step_cost, widths))
        self.runtime.progress.skip(now.step * cost)
        journal.in_progress = lambda: {name: now.record()}
        while now.step < total and now.live:
            pause = min(total, (now.step // watch_every + 1) * watch_every)
            after = self._advance(now, split, pause, shuffle, may_diverge)
            if batches and after.step == pause:
                after = self._observe(after, split, batches)
            self.runtime.progress.advance((after.step - now.step) * cost)
            now = after
            journal.tick()
        self.runtime.progress.skip((total - now.step) * cost)
        record = now.record()
        journal.write({name: record})
        journal.in_progress = dict
        tree = jax.tree.structure(now.members[0])
        pairs = zip(now.watches, record["members"], strict=True)
        return [jax.tree.unflatten(tree, watch.best or last) for watch, last in pairs], [w.history for w in now.watches]

    def _stand(self, step: int, members: list[Member], watches: list[Watch]) -> _Standing:
        live = [number for number, watch in enumerate(watches) if not watch.stopped]
        execution = dataclasses.replace(self.runtime.execution, layout=self.layout or self.runtime.execution.layout)
        population = Population([members[number] for number in live], execution)
        return _Standing(step, members, watches, live, population)

    def _advance(self, now: _Standing, split: Split, pause: int, shuffle: int, may_diverge: bool) -> _Standing:
        rows, batch, runtime = split.train, split.data.batch_size, self.runtime
        per_epoch = self.settings.steps_per_epoch(len(rows))
        length = max(1, min(_BLOCK_STEPS, min(_BLOCK_ROWS, runtime.feed.max_block_rows(rows)) // batch))
        allowed = _BLOCK_WORK["cpu" if jax.default_backend() == "cpu" else "accelerator"]
        affordable = int(allowed / (batch * rows.num_features * max(now.population.loads.values())))
        steps = max(1, min(length, affordable, pause - now.step))
        if steps > per_epoch - now.step % per_epoch:
            steps -= (now.step + steps) % per_epoch  # End with an epoch.
        positions = np.full((length, batch), -1, np.int32)
        positions[:steps] = batch_positions(len(rows), batch, (self.settings.data_seed, shuffle), now.step, steps)
        targets = rows.targets[positions] if rows.targets is not None and self.model.supervised else None
        counts = np.int32(now.step), np.int32(self.settings.num_steps(len(rows))), np.int32(per_epoch)
        population, sound = now.population.advance(
            self.model, self.update, split.data, runtime.feed, rows, Block(positions, targets, *counts)
        )
        if not (all(sound) or may_diverge):
            lost = now.members[now.live[sound.index(False)]]
            raise DivergedError(
                f"Training diverged by epoch {-(-(now.step + steps) // per_epoch)} at width {lost.width} "
                f"(seed {lost.seed}). Lower the learning rate from {self.update.learning_rate:g}."
            )
        work = collections.Counter({str(device): load * steps for device, load in population.loads.items()})
        runtime.journal.write({"device_work": dict(work + collections.Counter(runtime.device_work))})
        return dataclasses.replace(now, step=now.step + steps, population=population)

    def _observe(self, now: _Standing, split: Split, batches: dict[str, Any]) -> _Standing:
        members, watches, settings = now.current_members(), list(now.watches), self.settings
        for number in now.live:
            params = member.exported(self.model, split.data, members[number])
            entry: dict[str, float] = {"epoch": now.step // settings.steps_per_epoch(len(split.train))}
            for side, batch in batches.items():
                entry |= {f"{side}_{k}": float(v) for k, v in measure(self.model, params, batch).items()}
            if settings.target_error is not None and "train_loss" not in entry:
                raise Error('Stopping at a target error needs a model whose monitor gives a "loss".')
            if settings.patience is not None and "validation_loss" not in entry:
                raise Error('Early stopping needs validation rows, and a model whose monitor gives a "loss".')
            leaves = jax.tree.leaves(members[number])
            watches[number] = watches[number].after(entry, leaves, settings.target_error, settings.patience)
        return self._stand(now.step, members, watches)
