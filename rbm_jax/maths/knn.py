"""Exact nearest neighbours in bounded memory.

References are cut into tiles. Matrix products give each tile's least distance to a query, and the
rows of the best tiles are then ranked by direct differences. A query that rounding in the products
could have misled is searched again by direct differences alone.
"""

import concurrent.futures
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rbm_jax.errors import Error

__all__ = ["knn_predict", "nearest_neighbours"]

_TILE = 32
_RECHECKED_AT_ONCE = 16
_THREADS = 4
_DIRECT_WORK = 1 << 26  # Below this many differences, the products do not repay their compile time.
_HOST_DISTANCES = 1 << 17

Distances = Callable[[Array], Array]


def nearest_neighbours(
    references: Float[Any, "references features"],
    queries: Float[Any, "queries features"],
    k: int = 1,
    block_size: int | None = None,
) -> Int[Any, "queries k"]:
    """Returns each query's `k` nearest references, nearest first. The lowest index wins a tie.

    Distances are held for `block_size` references and a quarter as many queries at a time. The
    default fits a CPU's cache, and is larger on an accelerator.
    """
    if references.ndim != 2 or queries.ndim != 2 or references.shape[1] != queries.shape[1]:
        raise Error(f"References and queries must be tables of one width, not {references.shape} and {queries.shape}.")
    if not 1 <= k <= len(references):
        raise Error(f"k must be between 1 and the {len(references)} references, not {k}.")
    on_host = isinstance(references, np.ndarray) and isinstance(queries, np.ndarray)
    if on_host and block_size is None and references.size * len(queries) <= _DIRECT_WORK:
        return _search_on_host(references, queries, k)
    block_size = block_size or (1024 if jax.default_backend() == "cpu" else 8192)
    # Round sizes let similar problems share one compilation.
    chunk = _round_up(min(block_size, _round_up(len(references), 256)), _TILE)
    block = max(1, min(block_size // 4, _round_up(len(queries), 128)))
    features = _round_up(references.shape[1], 16)
    chunks = _pad(references, _round_up(len(references), chunk), features).reshape(-1, chunk, features)
    blocks = _pad(queries, _round_up(len(queries), block), features).reshape(-1, block, features)
    chunks = jax.device_put(chunks)
    if chunks.size * len(queries) <= _DIRECT_WORK:
        return _head(_search_directly(chunks, blocks, len(references), k), len(queries))
    search = functools.partial(_search_by_products, chunks, _centre(chunks, len(references)), k=k)
    if isinstance(chunks, jax.core.Tracer) or isinstance(blocks, jax.core.Tracer):
        found, in_doubt = jax.lax.map(search, blocks)
    else:
        found, in_doubt = _map_in_threads(search, blocks)
    found, in_doubt = found.reshape(-1, k), in_doubt.ravel() & (np.arange(in_doubt.size) < len(queries))
    # Outside jit, the second search is compiled only if it is needed.
    if isinstance(in_doubt, jax.core.Tracer) or in_doubt.any():
        found = _recheck(chunks, blocks, len(references), found, in_doubt)
    return _head(found, len(queries))


def vote(neighbour_labels: Int[Any, "queries k"]) -> Int[Any, " queries"]:
    """Returns the commonest label among each query's neighbours. The nearest wins a tie."""
    support = (neighbour_labels[:, :, None] == neighbour_labels[:, None, :]).sum(-1)
    return neighbour_labels[np.arange(len(support)), support.argmax(-1)]


def knn_predict(references: Any, targets: Any, queries: Any, k: int = 1) -> np.ndarray:
    """Predicts by vote for class numbers, and by the neighbours' mean for real values."""
    found = np.asarray(targets)[np.asarray(nearest_neighbours(references, queries, k))]
    return found.mean(1) if found.dtype.kind == "f" else vote(found)


def knn_probabilities(references: Any, classes: Any, queries: Any, k: int, num_classes: int) -> np.ndarray:
    """Returns each class's share of the neighbours. One more vote, split by the classes' shares, keeps all above 0."""
    classes = np.asarray(classes)
    votes = np.tile(np.bincount(classes, minlength=num_classes) / len(classes), (len(queries), 1))
    np.add.at(votes, (np.arange(len(queries))[:, None], classes[nearest_neighbours(references, queries, k)]), 1)
    return votes / (k + 1)


def _search_on_host(references: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """A small search is over before it would have compiled."""
    from scipy.spatial.distance import cdist

    found, left = np.empty((len(queries), k), np.int32), np.arange(len(queries))
    if k == 1:
        found[:, 0], is_clear = _nearest_by_products(references, queries)
        left = left[~is_clear]
    block = max(1, _HOST_DISTANCES // len(references))
    for rows in np.split(left, range(block, len(left), block)):
        distances = cdist(queries[rows], references, "sqeuclidean")
        found[rows] = distances.argmin(1)[:, None] if k == 1 else np.argsort(distances, 1, kind="stable")[:, :k]
    return found


def _nearest_by_products(references: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each query's nearest reference, and whether its lead is more than rounding could explain."""
    known, asked = (np.subtract(rows, references[0], dtype=np.float64) for rows in (references, queries))
    norms = (known**2).sum(1)
    rounding = 8 * (known.shape[1] + 2) * np.finfo(np.float64).eps * (norms.max() + (asked**2).sum(1))
    known, asked = np.c_[-2 * known, norms].T, np.c_[asked, np.ones(len(asked))]
    nearest, lead = np.empty(len(asked), np.int32), np.empty(len(asked))
    block = max(1, _HOST_DISTANCES // len(references))
    for start in range(0, len(asked), block):
        part = slice(start, start + block)
        distances = asked[part] @ known
        nearest[part] = distances.argmin(1)
        best = np.arange(len(distances)), nearest[part]
        least, distances[best] = distances[best], np.inf
        lead[part] = distances.min(1) - least
    return nearest, lead > rounding


def _head(found: Any, count: int) -> Any:
    """Outside jit, slicing on the host saves a compilation."""
    return (found if isinstance(found, jax.core.Tracer) else np.asarray(found))[:count]


def _map_in_threads(search: Callable[[Any], tuple[Array, Array]], blocks: Any) -> tuple[Any, Any]:
    """One block's small products leave cores idle, so several blocks run at once."""
    device, x64 = jax.default_device.value, jax.enable_x64.value  # A new thread would not inherit them.

    def run(block: Any) -> Any:
        with jax.default_device(device), jax.enable_x64(x64):
            return jax.device_get(search(block))

    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        found, in_doubt = zip(*pool.map(run, np.asarray(blocks)), strict=True)
    return np.stack(found), np.stack(in_doubt)


def _round_up(size: int, multiple: int) -> int:
    return max(1, -(-size // multiple)) * multiple


def _pad(table: Any, rows: int, columns: int) -> Any:
    numpy = np if isinstance(table, np.ndarray) else jnp
    table = table.astype(np.result_type(table.dtype, np.float32), copy=False)
    return numpy.pad(table, ((0, rows - table.shape[0]), (0, columns - table.shape[1])))


def _smallest(values: Array, count: int) -> tuple[Array, Array]:
    # If later slices are folded into top_k, XLA sorts whole rows instead, which is 40 times slower on a CPU.
    negated, positions = jax.lax.optimization_barrier(jax.lax.top_k(-values, count))
    return -negated, positions


def _absent(chunks: Array, num_references: Array) -> Array:
    """Returns an infinite distance for each padding row, and 0 for the rest."""
    rows = jnp.arange(chunks.shape[0] * chunks.shape[1]).reshape(chunks.shape[:2])
    return jnp.where(rows < num_references, 0, jnp.inf).astype(chunks.dtype)


def _tile_minima(distances: Distances, chunks: Array, offsets: Array) -> Float[Array, "queries tiles"]:
    def one_chunk(inputs: tuple[Array, Array]) -> Array:
        table = distances(inputs[0]) + inputs[1][:, None]
        # Floats from 0 up sort as their bits do, and whole numbers compare faster. A tile in which
        # rounding made a distance negative gets some negative minimum, which is still a lower bound.
        bits = jax.lax.bitcast_convert_type(table, f"int{8 * table.dtype.itemsize}")
        return jax.lax.bitcast_convert_type(bits.reshape(len(table) // _TILE, _TILE, -1).min(1), table.dtype)

    minima = jax.lax.map(one_chunk, (chunks, offsets))
    return minima.reshape(-1, minima.shape[-1]).T


def _rank(chunks: Array, absent: Array, block: Array, minima: Array, k: int) -> tuple[Array, Array, Array]:
    """Returns the neighbours, the k-th one's distance, and the least minimum of the tiles not searched."""
    tiles = chunks.reshape(-1, _TILE, chunks.shape[-1])
    searched = min(k + 1, len(tiles))
    least, best = _smallest(minima, min(searched + 1, len(tiles)))
    best = jnp.sort(best[:, :searched])
    distances = ((tiles[best] - block[:, None, None]) ** 2).sum(-1) + absent.reshape(-1, _TILE)[best]
    nearest, position = _smallest(distances.reshape(len(block), -1), k)
    found = jnp.take_along_axis(best, position // _TILE, 1) * _TILE + position % _TILE
    return found, nearest[:, -1], least[:, -1] if searched < len(tiles) else jnp.full(len(block), jnp.inf)


@functools.partial(jax.jit, static_argnames="k")
def _search_directly(chunks: Array, blocks: Array, num_references: Array, k: int) -> Array:
    absent = _absent(chunks, num_references)

    def search(block: Array) -> Array:
        minima = _tile_minima(lambda rows: ((rows[:, None] - block) ** 2).sum(-1), chunks, absent)
        return _rank(chunks, absent, block, minima, k)[0]

    return jax.lax.map(search, blocks).reshape(-1, k)


class _Centred(NamedTuple):
    """|r - q|² = |q - c|² + |r - c|² - 2 (r - c)·(q - c). Centring on c limits the cancellation."""

    centre: Array
    chunks: Array
    norms: Array
    absent: Array


def _least_norms(rows: Array) -> Array:
    """Shrinking the squared norms by the rounding error turns the distances into lower bounds."""
    return (1 - 8 * rows.shape[-1] ** 0.5 * jnp.finfo(rows.dtype).eps) * (rows**2).sum(-1)


@jax.jit
def _centre(chunks: Array, num_references: Array) -> _Centred:
    absent, centre = _absent(chunks, num_references), chunks.sum((0, 1)) / num_references
    return _Centred(centre, chunks - centre, _least_norms(chunks - centre) + absent, absent)


@functools.partial(jax.jit, static_argnames="k")
def _search_by_products(chunks: Array, centred: _Centred, block: Array, k: int) -> tuple[Array, Array]:
    """Returns the neighbours, and which queries rounding leaves in doubt."""
    queries = block - centred.centre
    scaled, norms = -2 * queries.T, _least_norms(queries)
    minima = _tile_minima(
        lambda rows: jnp.matmul(rows, scaled, precision="highest") + norms, centred.chunks, centred.norms
    )
    found, distance, elsewhere = _rank(chunks, centred.absent, block, minima, k)
    return found, elsewhere <= distance


@jax.jit
def _recheck(chunks: Array, blocks: Array, num_references: Array, found: Array, in_doubt: Array) -> Array:
    queries = blocks.reshape(len(found), -1)
    (doubted,) = jnp.nonzero(in_doubt, size=_round_up(len(found), _RECHECKED_AT_ONCE))
    doubted = doubted.reshape(-1, _RECHECKED_AT_ONCE)

    def search(number: Array, found: Array) -> Array:
        rows = doubted[number]
        return found.at[rows].set(_search_directly(chunks, queries[rows][None], num_references, found.shape[1]))

    return jax.lax.fori_loop(0, -(-in_doubt.sum() // _RECHECKED_AT_ONCE), search, found)
