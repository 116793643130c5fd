"""All that decides a run's results, and so which folder is its own."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rbm_jax.jobs import config
from rbm_jax.report import text
from rbm_jax.running.flagfile import is_plain
from rbm_jax.running.request import Prepared, Request
from rbm_jax.training.protocol import Batch
from rbm_jax.training.runtime import ExecutionSettings
from rbm_jax.training.splits import summarise

Identity = dict[str, Any]

DEFAULT_PARENT = Path("runs")
# Besides its settings, a version 1 folder can have been made with these flags.
_VERSION_1_FLAGS = (
    *("data", "data_dir", "test_data", "label_column", "drop_columns", "test_fraction"),
    *("header", "decimal", "delimiter", "encoding", *config.field_names(ExecutionSettings)),
)


def identify(request: Request, prepared: Prepared, legacy: bool = False) -> Identity:
    """The data counts by its content, not by its path. The order of the names is part of a folder's name."""
    dataset, values = prepared.datasets[0], prepared.config.values()
    start = _digest(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(prepared.rbms)))
    identity = {
        "command": request.command,
        "data": dataset.fingerprint(),
        "fold": str(request.given.get("fold", 0)),
        "binarize": dataset.schema.scaling.threshold if legacy else request.given.get("binarize"),
        "task": dataset.schema.task,
        "init_from": start if prepared.rbms else None,
    } | values
    if legacy:
        identity |= {k: v for k, v in request.given.items() if k not in identity and k not in _VERSION_1_FLAGS}
    elif not all(map(is_plain, values.values())):
        identity["own_code"] = _code_digest(prepared)
    return {name: text.plain(value) for name, value in identity.items()}


def default_folder(identity: Identity, prepared: Prepared) -> Path:
    name = re.sub(r"[^\w.-]+", "_", prepared.datasets[0].name)
    return DEFAULT_PARENT / f"{identity['command']}-{name}-{_digest(json.dumps(identity).encode())[:8]}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _code_digest(prepared: Prepared) -> str:
    """Tells a caller's own models and optimizers apart by what they compute, since their names say little."""
    model, optimizer, dataset = prepared.config.model, prepared.config.update.optimizer, prepared.datasets[0]
    rows = dataset.train.at_most(2)
    data = summarise(rows, len(dataset.schema.classes or ()), prepared.config.training)

    def step(key: jax.Array, batch: Batch) -> Any:
        params, state = model.init(key, 16, batch.data), model.init_state(key, 16, batch.data)
        change, _ = model.gradient(params, state, batch, jax.numpy.ones(16), key)
        return change if isinstance(optimizer, str) else optimizer.update(change, optimizer.init(params), params)

    batch = Batch(rows.inputs(), rows.targets if model.supervised else None, np.ones(len(rows), np.float32), data)
    return _digest(jax.jit(step).lower(jax.random.key(0), batch).as_text().encode())
