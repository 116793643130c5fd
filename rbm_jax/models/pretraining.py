"""Starts an MLP from RBMs: ones that are already trained, or a stack trained here."""

from collections.abc import Sequence

import jax
import numpy as np

from rbm_jax.errors import Error
from rbm_jax.maths import mlp, rbm
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.models.mlp import MLP
from rbm_jax.training import member
from rbm_jax.training.member import Member
from rbm_jax.training.trainer import Split, Trainer


def train_stack(trainer: Trainer, rows: Rows, widths: Sequence[int], seed: int) -> list[RBMParams]:
    """Trains each RBM on the hidden probabilities of the one below."""
    trainer.model.check_data(rows)
    stack: list[RBMParams] = []
    for level, width in enumerate(widths):
        if stack:
            probs = trainer.runtime.feed.map(rbm.hidden_probs, stack[-1], rows, jax.local_devices()[0])
            rows = Rows(probs, np.arange(len(probs)))
        split = trainer.split(rows, rows, "train", 0)
        trainer.runtime.progress.begin(f"RBM {level + 1}", trainer.cost(split, [width]))
        (trained,), _ = trainer.fit(f"stack/{seed}/{level}", split, [width], [seed])
        stack.append(member.exported(trainer.model, split.data, trained))
    return stack


def start_from_rbms(trainer: Trainer, split: Split, width: int, seed: int, rbms: Sequence[RBMParams]) -> Member:
    model = trainer.model
    assert isinstance(model, MLP)
    wanted = [split.data.num_features, *[width] * model.depth, *model.fixed_layers]
    given = [len(rbms[0].visible_bias), *(len(one.hidden_bias) for one in rbms)]
    if given != wanted:
        raise Error(f"The RBMs' layers have sizes {given}, and the MLP's have {wanted}. Make them agree.")
    if set(model.network.hidden) != {"sigmoid"}:
        raise Error("An MLP that starts from RBMs needs sigmoid hidden units.")
    key = member.stream_key(seed, member.INIT)
    first, *rest = mlp.from_rbms(key, rbms, model.num_outputs(split.data))
    params = model.standardised(first, split.data), *rest
    return member.with_params(model, split.data, trainer.spawn(split, width, seed), params)
