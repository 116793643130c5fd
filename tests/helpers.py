"""Small data sets, and float64 NumPy references that share no code with the product."""

import contextlib
import itertools
import json
from pathlib import Path

import jax
import numpy as np
from scipy.special import expit, logsumexp

from rbm_jax import kernels, rbm
from rbm_jax.jobs.config import build
from rbm_jax.maths.rows import Rows
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.runtime import ExecutionSettings, Runtime
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.splits import Split, summarise
from rbm_jax.training.trainer import Trainer

ROOT = Path(__file__).parent.parent


def random_rbm(visible, hidden, seed=0, std=1.0):
    rng = np.random.default_rng(seed)
    shapes = (visible, hidden), visible, hidden
    return rbm.RBMParams(*(rng.normal(0, std, shape).astype(np.float32) for shape in shapes))


def all_states(units):
    return np.array(list(itertools.product((0.0, 1.0), repeat=units)))


def log_joint(params):
    """Returns the unnormalised log p(v, h) of every pair of states."""
    weights, a, b = (np.asarray(x, np.float64) for x in (params.weights, params.visible_bias, params.hidden_bias))
    v, h = all_states(len(a)), all_states(len(b))
    return (v @ a)[:, None] + h @ b + v @ weights @ h.T


def visible_distribution(params):
    joint = log_joint(params)
    return np.exp(logsumexp(joint, axis=1) - logsumexp(joint))


def total_variation(samples, probs):
    codes = np.asarray(samples, int) @ 2 ** np.arange(samples.shape[1])[::-1]
    return np.abs(np.bincount(codes, minlength=len(probs)) / len(codes) - probs).sum() / 2


def planted(hidden, visible, rows, seed=0):
    """Samples exactly from an RBM with strong random weights, whose hidden units are on about half the time."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, 1.5, (hidden, visible))
    states, bias = all_states(hidden), -weights.sum(0) / 2
    log_p = np.logaddexp(0, states @ weights + bias).sum(1)
    # The hidden biases cancel all of log p(h) that is linear in h.
    log_p -= states @ np.linalg.lstsq(np.c_[states, np.ones(len(states))], log_p, rcond=None)[0][:-1]
    drawn = states[rng.choice(len(states), rows, p=np.exp(log_p - logsumexp(log_p)))]
    return (rng.random((rows, visible)) < expit(drawn @ weights + bias)).astype(np.uint8)


def patterns(rows=300, noise=0.15, seed=0):
    """Returns noisy copies of four 12-bit patterns, and their labels. One size keeps compilations few."""
    rng = np.random.default_rng(seed)
    prototypes = np.repeat(np.eye(4), 3, axis=1)
    labels = np.arange(rows, dtype=np.int32) % 4
    return np.abs(prototypes[labels] - (rng.random((rows, 12)) < noise)).astype(np.float32), labels


def write_patterns(path, names=("ant", "bee", "cat", "dog")):
    inputs, labels = patterns(375)
    lines = [",".join([*(f"c{n}" for n in range(12)), "label"])]
    lines += [",".join([*map(str, row.astype(int)), names[label]]) for row, label in zip(inputs, labels, strict=True)]
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def trainer_and_split(model, inputs, labels, weights=None, **values):
    settings = (build(kind, values) for kind in (UpdateSettings, TrainSettings))
    trainer = Trainer(model, *settings, Runtime(build(ExecutionSettings, values)))
    rows = Rows(inputs, np.arange(len(inputs)), labels, weights=weights)
    return trainer, Split(rows, rows, "validation", summarise(rows, 4, trainer.settings))


def untrained(model, split, width, seed=0):
    return kernels.export(model, kernels.init(model, seed, 128, width, split.data), split.data)


def trained(trainer, split, widths, seeds):
    """Returns the exported parameters of a model for each pair of width and seed."""
    learnt = trainer.fit("run", split, list(map(trainer.candidate, widths, seeds)))
    return [trainer.model.export(one.params, split.data) for one in learnt]


@contextlib.contextmanager
def counting_compilations():
    """Yields a list that gets an entry for each program that is compiled, or fetched from the cache on disk."""
    compiled = []

    def listen(event, seconds, **details):
        if event.endswith("/backend_compile_duration"):
            compiled.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())


def saved_arrays(folder):
    with np.load(Path(folder, "model.npz")) as archive:
        return {name: archive[name] for name in archive.files if name != "metadata"}
