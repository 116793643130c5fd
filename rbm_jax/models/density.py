"""An RBM's log Z and its rows' log-probabilities, on the host. Models are padded, so widths share compilations."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from rbm_jax.maths import annealing, likelihood, padding, rbm
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows

#: "log_z" and, if it is an estimate, the other fields of `AnnealedEstimate`.
LogZ = dict[str, float]

CHAINS = 64
#: Annealing stops early once log Z is known this well, in nats.
PRECISION = 0.05
_DISAGREEMENT_NATS = 0.5
_ENUMERATED_VALUES = 1 << 27  # About a second's work.
_EXACT_WITH_HOLES = 12
_SMALL_MODEL = 100_000  # weights
_ANNEALING_ROWS = 1000
_CHUNK_VALUES = 1 << 19

_free_energy = jax.jit(jax.default_matmul_precision("highest")(rbm.free_energy))
_starting_point = jax.jit(jax.default_matmul_precision("highest")(annealing.starting_point), static_argnums=3)


def _capacity(inputs: int, width: int) -> int:
    """Annealing takes seconds to compile and often less to run, so small models all share one size."""
    if inputs * width > 4 * _SMALL_MODEL:
        return padding.capacity_for(width)
    return max(128 if 128 * inputs <= _SMALL_MODEL else 32, 1 << (width - 1).bit_length())


def padded(params: RBMParams, capacity: int | None = None) -> tuple[RBMParams, float]:
    """Adds units with no weights, which change no probability. Also returns what they add to log Z."""
    width = len(params.hidden_bias)
    more = (capacity or _capacity(*params.weights.shape)) - width
    weights, hidden_bias = np.pad(params.weights, ((0, 0), (0, more))), np.pad(params.hidden_bias, (0, more))
    return params.replace(weights=weights, hidden_bias=hidden_bias), more * math.log(2)


def in_chunks(function: Callable[[int, np.ndarray], Any], inputs: np.ndarray, copies: int = 1) -> np.ndarray:
    """Maps numbered chunks of one size, so that nothing compiles twice. `function` holds `copies` of each row."""
    size = int(np.clip(_CHUNK_VALUES // (copies * inputs.shape[1]), 4, 1024 // copies))
    parts = [inputs[start : start + size] for start in range(0, len(inputs), size)]
    filled = (np.pad(part, ((0, size - len(part)), (0, 0)), "edge") for part in parts)
    return np.concatenate([np.asarray(function(*numbered)) for numbered in enumerate(filled)])[: len(inputs)]


def typical_rows(rows: Rows, count: int = _ANNEALING_ROWS) -> np.ndarray:
    """Returns `count` rows in proportion to their weights, with column means in their holes."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(rows))
    shares = np.cumsum(np.ones(len(rows)) if rows.weights is None else rows.weights[order], dtype=np.float64)
    picked = order[np.searchsorted(shares, (np.arange(count) + 0.5) / count * shares[-1])]
    inputs = rows.take(rng.permutation(picked)).inputs()
    known = ~np.isnan(inputs)
    return np.where(known, inputs, np.nansum(inputs, 0) / np.maximum(known.sum(0), 1)).astype(np.float32)


def doubt(found: LogZ) -> float:
    """Returns how far log Z may be from the middle of its two estimates: half their gap, and its standard error."""
    if "reverse_log_z" not in found:
        return 0.0
    return abs(found["log_z"] - found["reverse_log_z"]) / 2 + math.hypot(found["error"], found["reverse_error"]) / 6


def is_settled(found: LogZ) -> bool:
    return abs(found["log_z"] - found.get("reverse_log_z", found["log_z"])) <= _DISAGREEMENT_NATS


def exact_log_z(params: RBMParams) -> LogZ | None:
    """Returns None if enumeration would take longer than annealing."""
    inputs, width = params.weights.shape
    if rbm.layout_of(params).is_bernoulli and inputs < min(width, likelihood.MAX_EXACT_UNITS + 1):
        wide, added = padded(params)
        return {"log_z": float(likelihood.exact_log_z(wide)) - added}
    if width > likelihood.MAX_EXACT_UNITS or (width > 16 and inputs << width > _ENUMERATED_VALUES):
        return None
    unknown = np.full((1, inputs), np.nan, np.float32)
    return {"log_z": np.asarray(likelihood.exact_log_sum(padded(params)[0], unknown, width)).item()}


def annealed_log_z(params: RBMParams, key: PRNGKeyArray, data: np.ndarray, steps: int) -> LogZ:
    """Does what `likelihood.annealed_log_z` does, from parts that compile once for all their uses."""
    wide, added = padded(params)
    base, from_base, base_log_z = jax.device_get(_starting_point(wide, key, data, CHAINS))
    from_model = likelihood.settled_chains(wide, key, data, CHAINS)
    ratio = likelihood.annealed_ratio(base, wide, key, from_base, from_model, steps)._asdict()
    return {name: float(value) + (float(base_log_z) - added) * ("log_z" in name) for name, value in ratio.items()}


def bridged_log_z(
    start: RBMParams, known: LogZ, params: RBMParams, key: PRNGKeyArray, data: np.ndarray, steps: int
) -> LogZ:
    """Anneals from a model whose log Z is `known`, and whose units `params` has inherited in their places."""
    wide, added = padded(params)
    start, start_added = padded(start, len(wide.hidden_bias))
    from_start, from_end = (likelihood.settled_chains(one, key, data, CHAINS) for one in (start, wide))
    ratio = likelihood.annealed_ratio(start, wide, key, from_start, from_end, steps)._asdict()
    return {
        name: float(value) + known.get(name, known["log_z"]) + start_added - added
        if "log_z" in name
        else math.hypot(value, known.get(name, 0))
        for name, value in ratio.items()
    }


def find_log_z(
    params: RBMParams, key: PRNGKeyArray, data: Callable[[], np.ndarray], most_steps: int, precision: float = PRECISION
) -> LogZ:
    """Enumerates, or else anneals for longer and longer until both directions agree."""
    if found := exact_log_z(params):
        return found
    rows = data()
    for share in (16, 4, 1):
        found = annealed_log_z(params, key, rows, max(10, most_steps // share))
        if doubt(found) <= precision:
            break
    assert found
    return found


def log_weights(params: RBMParams, key: PRNGKeyArray, inputs: np.ndarray) -> np.ndarray:
    """Returns log p + log Z of each row. Unknown cells are summed out: exactly if there are few hidden units."""
    (wide, added), width = padded(params), len(params.hidden_bias)
    holes, values = np.isnan(inputs[:, rbm.layout_of(params).starts]).sum(1), np.zeros(len(inputs))

    def annealed(number: int, part: np.ndarray) -> Any:
        most = int(np.isnan(part[:, rbm.layout_of(params).starts]).sum(1).max())
        return likelihood.annealed_log_sum(wide, jax.random.fold_in(key, number), part, min(20 + 20 * most, 2000))

    if (whole := holes == 0).any():
        values[whole] = -in_chunks(lambda _, part: _free_energy(wide, part), inputs[whole]) - added
    # Rows with many holes need longer annealing, so they go together.
    if len(order := np.argsort(holes, kind="stable")[whole.sum() :]):
        if width <= _EXACT_WITH_HOLES:
            values[order] = in_chunks(lambda _, part: likelihood.exact_log_sum(wide, part, width), inputs[order])
        else:
            values[order] = in_chunks(annealed, inputs[order], copies=16) - added
    return values
