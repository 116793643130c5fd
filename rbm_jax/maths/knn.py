"""Exact nearest neighbours in bounded memory.

References are cut into tiles. Matrix products give each tile's least distance to a query, and the
rows of the best tiles are then ranked by direct differences. A query that rounding in the products
could have misled is searched again by direct differences alone.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rbm_jax.errors import Error

_TILE = 32
_RECHECKED_AT_ONCE = 16
_DIRECT_WORK = 1 << 26  # Below this many differences, the products do not repay their compile time.

Distances = Callable[[Array, Array], Array]


def nearest_neighbours(
    references: Float[Any, "references features"],
    queries: Float[Any, "queries features"],
    k: int = 1,
    block_size: int = 2048,
) -> Int[Array, "queries k"]:
    """Returns each query's `k` nearest references, nearest first. The lowest index wins a tie.

    Distances are held for `block_size` references and a quarter as many queries at a time.
    """
    if references.ndim != 2 or queries.ndim != 2 or references.shape[1] != queries.shape[1]:
        raise Error(f"References and queries must be tables of one width, not {references.shape} and {queries.shape}.")
    if not 1 <= k <= len(references):
        raise Error(f"k must be between 1 and the {len(references)} references, not {k}.")
    # Round sizes let similar problems share one compilation.
    chunk = _round_up(min(block_size, _round_up(len(references), 256)), _TILE)
    block = max(1, min(block_size // 4, _round_up(len(queries), 128)))
    features = _round_up(references.shape[1], 16)
    found = _search(
        _pad(references, _round_up(len(references), chunk), features).reshape(-1, chunk, features),
        _pad(queries, _round_up(len(queries), block), features).reshape(-1, block, features),
        len(references),
        k,
    )
    return found[: len(queries)]


def vote(neighbour_labels: Int[Any, "queries k"]) -> Int[Any, " queries"]:
    """Returns the commonest label among each query's neighbours. The nearest wins a tie."""
    support = (neighbour_labels[:, :, None] == neighbour_labels[:, None, :]).sum(-1)
    return neighbour_labels[np.arange(len(support)), support.argmax(-1)]


def knn_predict(references: Any, targets: Any, queries: Any, k: int = 1) -> np.ndarray:
    """Predicts by vote for class numbers, and by the neighbours' mean for real values."""
    found = np.asarray(targets)[np.asarray(nearest_neighbours(references, queries, k))]
    return found.mean(1) if found.dtype.kind == "f" else vote(found)


def _round_up(size: int, multiple: int) -> int:
    return max(1, -(-size // multiple)) * multiple


def _pad(table: Any, rows: int, columns: int) -> Any:
    numpy = np if isinstance(table, np.ndarray) else jnp
    table = table.astype(np.result_type(table.dtype, np.float32), copy=False)
    return numpy.pad(table, ((0, rows - table.shape[0]), (0, columns - table.shape[1])))


@functools.partial(jax.jit, static_argnames="k")
def _search(chunks: Array, blocks: Array, num_references: Array, k: int) -> Array:
    num_chunks, chunk, features = chunks.shape
    queries = blocks.reshape(-1, features)
    tiles = chunks.reshape(-1, _TILE, features)
    absent = jnp.where(jnp.arange(num_chunks * chunk) < num_references, 0, jnp.inf).astype(chunks.dtype)

    def exact(block: Array) -> Array:
        def distances(references: Array, absent: Array) -> Array:
            return ((references[:, None] - block) ** 2).sum(-1) + absent[:, None]

        return rank(block, tile_minima(distances, absent))[0]

    def tile_minima(distances: Distances, offsets: Array) -> Array:
        def one_chunk(inputs: tuple[Array, Array]) -> Array:
            return distances(*inputs).reshape(chunk // _TILE, _TILE, -1).min(1)

        return jax.lax.map(one_chunk, (chunks, offsets.reshape(num_chunks, chunk))).reshape(len(tiles), -1).T

    def rank(block: Array, minima: Array) -> tuple[Array, Array, Array]:
        """Returns the neighbours, the k-th one's distance, and the least minimum of the other tiles."""
        searched = min(k + 1, len(tiles))
        least, best = jax.lax.top_k(-minima, min(searched + 1, len(tiles)))
        best = jnp.sort(best[:, :searched])
        rows = (best[:, :, None] * _TILE + jnp.arange(_TILE)).reshape(len(block), -1)
        distances = ((tiles[best] - block[:, None, None]) ** 2).sum(-1).reshape(rows.shape) + absent[rows]
        nearest, position = jax.lax.top_k(-distances, k)
        elsewhere = -least[:, -1] if searched < len(tiles) else jnp.full(len(block), jnp.inf)
        return jnp.take_along_axis(rows, position, 1), -nearest[:, -1], elsewhere

    if chunks.size * len(queries) <= _DIRECT_WORK:
        return jax.lax.map(exact, blocks).reshape(-1, k)

    # |r - q|² = |q - c|² + |r - c|² - 2 (r - c)·(q - c). Centring on c limits the cancellation.
    centre = chunks.sum((0, 1)) / num_references
    norms = ((chunks - centre) ** 2).sum(-1).ravel()
    rounding = 8 * features**0.5 * jnp.finfo(chunks.dtype).eps

    def by_products(block: Array) -> tuple[Array, Array]:
        centred = block - centre
        scaled = -2 * centred.T

        def distances(references: Array, norms: Array) -> Array:
            return jnp.matmul(references - centre, scaled, precision="highest") + norms[:, None]

        found, distance, elsewhere = rank(block, tile_minima(distances, (1 - rounding) * norms + absent))
        return found, (1 - rounding) * (centred**2).sum(-1) + elsewhere <= distance

    found, in_doubt = jax.lax.map(by_products, blocks)
    (doubted,) = jnp.nonzero(in_doubt.ravel(), size=_round_up(len(queries), _RECHECKED_AT_ONCE))
    doubted = doubted.reshape(-1, _RECHECKED_AT_ONCE)
    return jax.lax.fori_loop(
        0,
        -(-in_doubt.sum() // _RECHECKED_AT_ONCE),
        lambda index, found: found.at[doubted[index]].set(exact(queries[doubted[index]])),
        found.reshape(-1, k),
    )
