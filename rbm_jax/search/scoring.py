"""Scores trained models example by example, so that two of them can be compared in pairs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import PyTree

from rbm_jax.maths.knn import knn_predict
from rbm_jax.maths.rows import Rows
from rbm_jax.training import devices, member
from rbm_jax.training.member import Member
from rbm_jax.training.population import step_cost
from rbm_jax.training.protocol import Method
from rbm_jax.training.trainer import Split, Trainer

BY_LABELS = ("accuracy", "r2")
SCORES = (*BY_LABELS, "likelihood", "reconstruction")
_TRAINING_ROWS_SCORED = 10_000

#: One member's "width", "seed", "num_params" and per-example "examples", and any of "train_score",
#: "likelihood" and "history". A plain dict, so that the journal can hold it.
Point = dict[str, Any]


def example_scores(predictions: np.ndarray, rows: Rows) -> np.ndarray:
    """Returns one number a row, whose mean is the accuracy or R²."""
    assert rows.targets is not None
    if rows.has_classes:
        return predictions == rows.targets
    targets = rows.targets.astype(np.float64)
    variance = targets.var(0)
    return 1 - ((predictions - targets) ** 2 / np.where(variance > 0, variance, 1.0)).mean(1)


@dataclasses.dataclass(frozen=True)
class Scorer:
    trainer: Trainer
    score: str
    neighbours: int
    max_references: int

    def by_neighbours(self, encode: Callable[[Rows], np.ndarray], split: Split) -> np.ndarray:
        """Returns the held-out rows' scores under k-NN on the training rows' features."""
        references = split.train.at_most(self.max_references)
        predictions = knn_predict(encode(references), references.targets, encode(split.held_out), self.neighbours)
        return example_scores(predictions, split.held_out)

    def evaluate(self, params: PyTree, split: Split, device: Any) -> dict[str, Any]:
        if self.score in BY_LABELS:
            return self.by_labels(params, split, device)
        if self.score == "reconstruction":
            errors = Method(self.trainer.model, "reconstruction_error")
            return {"examples": -self.trainer.runtime.feed.map(errors, params, split.held_out, device)}
        key = member.stream_key(0, member.SCORING)
        examples, details = self.trainer.model.log_likelihood(params, split.held_out.inputs(), split.train, key)
        return {"examples": examples, "likelihood": details}

    def by_labels(self, params: PyTree, split: Split, device: Any) -> dict[str, Any]:
        model = self.trainer.model
        readout = model.readout(params)

        def outputs(rows: Rows) -> np.ndarray:
            return self.trainer.runtime.feed.map(Method(model, "outputs"), readout, rows, device)

        def predicted(rows: Rows) -> np.ndarray:
            return example_scores(outputs(rows).argmax(1) if rows.has_classes else outputs(rows), rows)

        if not model.supervised:
            return {"examples": self.by_neighbours(outputs, split)}
        train_score = float(predicted(split.train.at_most(_TRAINING_ROWS_SCORED)).mean())
        return {"examples": predicted(split.held_out), "train_score": train_score}

    def points(self, members: Sequence[Member], split: Split) -> list[Point]:
        def point(one: Member, device: Any) -> Point:
            params = member.exported(self.trainer.model, split.data, one)
            size = {
                "width": int(one.width),
                "seed": int(one.seed),
                "num_params": self.trainer.model.num_params(params),
            }
            return size | self.evaluate(params, split, device)

        return devices.spread(point, members, [step_cost(one.width) for one in members])
