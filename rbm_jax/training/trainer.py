"""Trains a set of candidates in step, a block at a time, so that a run can stop and resume anywhere."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from rbm_jax.errors import DivergedError
from rbm_jax.maths import padding
from rbm_jax.training import planner
from rbm_jax.training.batches import Minibatches, batch_positions, with_targets
from rbm_jax.training.candidates import Candidate, Learnt, bytes_to_train, start
from rbm_jax.training.feed import put
from rbm_jax.training.kernels import Member
from rbm_jax.training.optimizer import Hyper, UpdateSettings
from rbm_jax.training.planner import Stack, step_cost
from rbm_jax.training.population import Population
from rbm_jax.training.protocol import Model
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.splits import Split
from rbm_jax.training.watch import Monitor, Watch

_BLOCK_ROWS = 1 << 16
_BLOCK_STEPS = 1024
# Rows x features x units that a device takes on between two chances to stop: some seconds' work.
_BLOCK_WORK = {"cpu": 6e10, "accelerator": 2e13}
_HISTORY_POINTS = 20


@dataclasses.dataclass(frozen=True)
class _Standing:
    """A training between two blocks. `stored` has the arrays of the members that are not in `population`."""

    step: int
    watches: list[Watch]
    stored: list[Any]
    population: Population
    loads: collections.Counter[str]

    def arrays(self) -> list[list[np.ndarray]]:
        """Leaves out each member's last two arrays, the step and the stream, which are known."""
        live = self.population.arrays()
        return [live[number][:-2] if number in live else one for number, one in enumerate(self.stored)]

    def record(self) -> dict[str, Any]:
        return {"step": self.step, "members": self.arrays(), "watches": [vars(watch) for watch in self.watches]}


@dataclasses.dataclass(frozen=True)
class Trainer:
    """`capacity_for` rounds a width up. None trains at the exact width, for a model that padding would change."""

    model: Model
    update: UpdateSettings
    settings: TrainSettings
    runtime: Runtime
    capacity_for: Callable[[int], int] | None = padding.capacity_for
    layout: str | None = None  # Overrides the runtime's.

    def candidate(self, width: int, seed: int, **more: Any) -> Candidate:
        """Returns a candidate with this trainer's rate and decay."""
        return Candidate(width, seed, self.update.learning_rate, self.update.weight_decay, **more)

    def with_settings(self, **changes: Any) -> "Trainer":
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **changes))

    def longer(self, factor: float) -> "Trainer":
        epochs, updates = self.settings.epochs, self.settings.updates
        return self.with_settings(epochs=epochs and max(1, round(factor * epochs)), updates=int(factor * updates) or 1)

    def cost(self, split: Split, widths: Sequence[int]) -> int:
        """Returns the work of training these widths, in the units that progress is reported in."""
        return self.settings.num_steps(len(split.train)) * sum(map(step_cost, widths))

    def stacks(self, split: Split, widths: Sequence[int]) -> list[Stack]:
        layout, launch_cost = self.layout or self.runtime.execution.layout, None
        if layout == "vmap" or (layout == "auto" and jax.default_backend() != "cpu"):
            # A launch is worth that much padding only if the padding fits in memory.
            room = self.runtime.memory / 8 / bytes_to_train(self.model, split.data, planner.LAUNCH_COST)
            launch_cost = planner.LAUNCH_COST * min(1, room) if self.capacity_for else 0.5
        num_devices = 1 if self.runtime.execution.data_parallel else jax.device_count()
        return planner.plan(list(map(self.capacity_for or int, widths)), launch_cost, num_devices)

    def fit(
        self,
        name: str,
        split: Split,
        candidates: Sequence[Candidate],
        *,
        shuffle: int = 0,
        keep_history: bool = False,
        may_diverge: bool = False,
    ) -> list[Learnt]:
        """They stay in the journal under `name` until the caller drops them. `shuffle` picks the order of the rows."""
        journal, progress, settings = self.runtime.journal, self.runtime.progress, self.settings
        per_epoch, total = settings.steps_per_epoch(len(split.train)), settings.num_steps(len(split.train))
        stops = settings.patience is not None or settings.target_error is not None
        monitor = Monitor(self.model, split, settings) if stops or keep_history else None
        stride = per_epoch if stops else -(-total // per_epoch // _HISTORY_POINTS) * per_epoch if monitor else total

        count, cost = len(candidates), sum(step_cost(one.width) for one in candidates)
        record = journal.records.get(name, {"step": 0, "members": [None] * count, "watches": [{}] * count})
        watches = [Watch(**watch) for watch in record["watches"]]
        now = self._stand(split, candidates, record["step"], watches, record["members"])
        progress.skip(now.step * cost)
        journal.in_progress = lambda: {name: now.record()}
        while now.step < total and now.loads:
            pause = min(total, (now.step // stride + 1) * stride)
            after, sound = self._advance(now, split, pause, shuffle)
            if not (may_diverge or all(sound.values())):
                lost = candidates[min(sound, key=sound.__getitem__)]
                raise DivergedError(
                    f"Training diverged by epoch {-(-after.step // per_epoch)} at width {lost.width} "
                    f"(seed {lost.seed}). Lower the learning rate from {lost.learning_rate:g}."
                )
            watches = [w if sound.get(n, True) else w.diverged() for n, w in enumerate(now.watches)]
            if monitor and after.step == pause:
                pairs = zip(watches, candidates, after.arrays(), strict=True)
                watches = [monitor.after(w, one.width, arrays, after.step // per_epoch) for w, one, arrays in pairs]
            if any(new.stopped > old.stopped for new, old in zip(watches, now.watches, strict=True)):
                after = self._stand(split, candidates, after.step, watches, after.arrays())
            work = collections.Counter({device: load * (after.step - now.step) for device, load in now.loads.items()})
            journal.write({"device_work": dict(work + collections.Counter(self.runtime.device_work))})
            progress.advance((after.step - now.step) * cost)
            now = dataclasses.replace(after, watches=watches)
            journal.tick()
        progress.skip((total - now.step) * cost)
        record = now.record()
        journal.write({name: record})
        journal.in_progress = dict
        return [
            Learnt.from_arrays(self.model, split.data, c.width, w.best or last, history=tuple(w.history), sound=w.sound)
            for c, w, last in zip(candidates, now.watches, record["members"], strict=True)
        ]

    def _stand(
        self, split: Split, candidates: Sequence[Candidate], step: int, watches: list[Watch], stored: list[Any]
    ) -> _Standing:
        def member(number: int, capacity: int) -> tuple[Member, Hyper]:
            one = candidates[number]
            first = start(self.model, self.update.rule, split.data, one, capacity, self.capacity_for is not None)
            if stored[number] is not None:  # Another layout may have stored it at another capacity.
                leaves, tree = jax.tree.flatten(first)
                arrays = map(np.asarray, (*stored[number], np.int32(step), first.stream))
                first = jax.tree.unflatten(tree, map(padding.fitted_into, arrays, map(np.shape, leaves)))
            total = np.int32(self.settings.num_steps(len(split.train)))
            return first, Hyper(np.float32(one.learning_rate), np.float32(one.weight_decay), total)

        live = [number for number, watch in enumerate(watches) if not watch.stopped]
        planned = self.stacks(split, [candidates[number].width for number in live])
        stacks = [stack._replace(numbers=tuple(live[n] for n in stack.numbers)) for stack in planned]
        everywhere, loads = self.runtime.execution.data_parallel, collections.Counter[str]()
        for stack in stacks:
            for device in jax.devices() if everywhere else [jax.devices()[stack.device]]:
                loads[str(device.id)] += sum(step_cost(candidates[number].width) for number in stack.numbers)
        return _Standing(step, watches, stored, Population.of(stacks, member, everywhere), loads)

    def _advance(self, now: _Standing, split: Split, pause: int, shuffle: int) -> tuple[_Standing, dict[int, bool]]:
        rows, batch, feed = split.train, split.data.batch_size, self.runtime.feed
        per_epoch = self.settings.steps_per_epoch(len(rows))
        length = max(1, min(_BLOCK_STEPS, min(_BLOCK_ROWS, feed.max_block_rows(rows)) // batch))
        allowed = _BLOCK_WORK["cpu" if jax.default_backend() == "cpu" else "accelerator"]
        affordable = int(allowed / (batch * rows.num_features * max(now.loads.values())))
        steps = max(1, min(length, affordable, pause - now.step))
        if steps > per_epoch - now.step % per_epoch:
            steps -= (now.step + steps) % per_epoch  # End with an epoch.
        order = np.full((length, batch), -1, np.int32)
        order[:steps] = batch_positions(len(rows), batch, (self.settings.data_seed, shuffle), now.step, steps)
        positions, targets, weights = with_targets(rows, order)

        def rows_on(place: Any) -> Minibatches:
            table, index = feed.place(rows, positions, place)
            return Minibatches(
                table, *put((index, targets if self.model.supervised else None, weights, split.data), place)
            )

        population, sound = now.population.advance(self.model, rows_on, steps)
        return dataclasses.replace(now, step=now.step + steps, population=population), sound
