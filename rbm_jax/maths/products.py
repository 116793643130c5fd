"""The matrix product that both models' gradients end in."""

import jax
from jaxtyping import Array, Float


def sum_of_outer_products(below: Float[Array, "batch m"], above: Float[Array, "batch n"]) -> Float[Array, "m n"]:
    """Returns belowᵀ·above.

    On a CPU, XLA is up to twice as fast when the transposed operand is the small one, which is usually
    `above`. The barrier keeps it from swapping them back.
    """
    return jax.lax.optimization_barrier(above.T @ below).T
