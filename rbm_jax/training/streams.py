"""A seed's separate streams of random numbers."""

from typing import Any

import jax
from jaxtyping import PRNGKeyArray

INIT, UPDATES, SCORING = range(3)


def stream_key(seed: Any, stream: int) -> PRNGKeyArray:
    """On a CPU, threefry runs as an inner loop and compiles slowly. Philox does neither."""
    generator = "philox4x32" if jax.default_backend() == "cpu" else "threefry2x32"
    return jax.random.fold_in(jax.random.key(seed, impl=generator), stream)
