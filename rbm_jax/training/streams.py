"""A seed's separate streams of random numbers."""

from typing import Any

import jax
from jaxtyping import Array, PRNGKeyArray

INIT, UPDATES, SCORING = range(3)


def _generator() -> str:
    """On a CPU, threefry runs as an inner loop and compiles slowly. Philox does neither."""
    return "philox4x32" if jax.default_backend() == "cpu" else "threefry2x32"


def stream_key(seed: Any, stream: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(seed, impl=_generator()), stream)


@jax.jit
def update_stream(seed: Any, width: Any) -> Array:
    """Returns the key data behind one width's updates. Made apart, it saves a third of a training's compile time."""
    return jax.random.key_data(jax.random.fold_in(stream_key(seed, UPDATES), width))


def update_key(stream: Array, step: Any) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(stream, impl=_generator()), step)
