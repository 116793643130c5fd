"""Starts an MLP from RBMs: ones that are already trained, or a stack trained here."""

from collections.abc import Sequence

import jax
import numpy as np

from rbm_jax.errors import Error
from rbm_jax.maths import mlp, rbm
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.models.mlp import MLP
from rbm_jax.training.candidates import Learnt
from rbm_jax.training.protocol import DataSummary
from rbm_jax.training.splits import Split, summarise
from rbm_jax.training.streams import INIT, stream_key
from rbm_jax.training.trainer import Trainer


def train_stack(trainer: Trainer, rows: Rows, widths: Sequence[int], seed: int) -> list[RBMParams]:
    """Trains each RBM on the hidden probabilities of the one below."""
    trainer.model.check_data(rows)
    stack: list[RBMParams] = []
    for level, width in enumerate(widths):
        if stack:
            probs = trainer.runtime.feed.map(rbm.hidden_probs, stack[-1], rows)
            rows = Rows(probs, np.arange(len(probs)), weights=rows.weights)
        split = Split(rows, rows, "train", summarise(rows, 0, trainer.settings))
        trainer.runtime.progress.begin(f"RBM {level + 1}", trainer.cost(split, [width]))
        (learnt,) = trainer.fit(f"stack/{seed}/{level}", split, [trainer.candidate(width, seed)])
        stack.append(trainer.model.export(learnt.params, split.data))
    return stack


def start_from_rbms(model: MLP, data: DataSummary, width: int, seed: int, rbms: Sequence[RBMParams]) -> Learnt:
    wanted = [data.num_features, *[width] * model.depth, *model.fixed_layers]
    given = [len(rbms[0].visible_bias), *(len(one.hidden_bias) for one in rbms)]
    if given != wanted:
        raise Error(f"The RBMs' layers have sizes {given}, and the MLP's have {wanted}. Make them agree.")
    if set(model.network.hidden) != {"sigmoid"}:
        raise Error("An MLP that starts from RBMs needs sigmoid hidden units.")
    first, *rest = jax.device_get(mlp.from_rbms(stream_key(seed % 2**32, INIT), rbms, model.num_outputs(data)))
    return Learnt(width, (model.standardised(first, data), *rest))
