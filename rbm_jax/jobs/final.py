"""The model that a run keeps: its last training, its test score, its health and its export."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.unit_health import idle_units
from rbm_jax.models.generative import survey
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Point, Scorer
from rbm_jax.search.sweep import sweep
from rbm_jax.trained import References, TrainedModel
from rbm_jax.training import devices
from rbm_jax.training.candidates import Candidate, Learnt
from rbm_jax.training.protocol import Method
from rbm_jax.training.shapes import for_scoring
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer

_INSPECTED_ROWS = 2000


class Final(NamedTuple):
    """`split` is what the model trained on, and `point` its score on that split's held-out rows."""

    learnt: Learnt
    split: Split
    point: Point

    @classmethod
    def of(cls, rung: Rung, split: Split) -> "Final":
        return cls(rung.learnt, split, rung.points[0][0])


def retraining(trainer: Trainer, epochs: int | None, factor: float) -> Trainer:
    """Returns a trainer for `epochs`, or else `factor` times as long."""
    return trainer.with_settings(epochs=epochs) if epochs else trainer.longer(factor)


def retrain(trainer: Trainer, scorer: Scorer, whole: Split, candidate: Candidate) -> Final:
    trainer = trainer.with_settings(patience=None)  # No rows are left to validate on.
    return Final.of(sweep("final model", trainer, scorer, [whole], [[candidate]])[0], whole)


def test_point(scorer: Scorer, dataset: Dataset, final: Final) -> Point | None:
    """Scores the model on the test rows, unless its split already did."""
    if dataset.test is None or final.split.name == "test":
        return final.point if dataset.test else None
    on_test = dataclasses.replace(final.split, train=dataset.train, held_out=dataset.test)
    return devices.once(functools.partial(scorer.evaluate, final.learnt, on_test))


def idle_in(scorer: Scorer, split: Split, learnt: Learnt, removable: bool = False) -> dict[str, list[int]]:
    """Returns the dead, saturated and duplicate units, if the model shows its activations."""
    model = scorer.model
    if not hasattr(model, "activations_of"):
        return {}
    params = for_scoring(model, split.data, model.export(learnt.params, split.data), learnt.width)
    activations = scorer.feed.map(Method(model, "activations_of"), params, split.train.at_most(_INSPECTED_ROWS))
    layers = activations.reshape(len(activations), -1, activations.shape[-1]).swapaxes(0, 1)
    by_layer = (idle_units(layer[:, : learnt.width], removable) for layer in layers)
    # Layers share the width, so only as many units can go as are idle in every one of them.
    return (min if removable else max)(by_layer, key=lambda idle: sum(map(len, idle.values())))


def trained_model(scorer: Scorer, dataset: Dataset, final: Final) -> TrainedModel:
    model, train, references = scorer.model, dataset.train, None
    params, known = model.export(final.learnt.params, final.split.data), train.at_most(scorer.max_references)
    if known.targets is not None and not model.supervised:
        features = scorer.probe(final.learnt, final.split).features(known)
        references = References(np.ascontiguousarray(features), known.targets, scorer.neighbours)
    if train.layout is None or not isinstance(params, RBMParams):
        return TrainedModel(params, final.learnt.width, model, dataset.schema, False, references)
    is_binary, known_of = train.is_binary(train.layout.bernoulli), survey(params, train, final.point.get("likelihood"))
    return TrainedModel(params, final.learnt.width, model, dataset.schema, is_binary, references, known_of)
