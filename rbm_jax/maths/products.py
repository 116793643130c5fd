"""The matrix products of both models."""

import jax
from jaxtyping import Array, Float

#: The value of `jax.default_matmul_precision` for bfloat16 operands and float32 sums.
BFLOAT16 = "BF16_BF16_F32"


def product(left: Array, right: Array) -> Array:
    """Returns left·right. XLA ignores `BFLOAT16` on a CPU, so the operands are rounded here."""
    if jax.default_matmul_precision.value == BFLOAT16:
        left, right = (jax.lax.reduce_precision(side, exponent_bits=8, mantissa_bits=7) for side in (left, right))
    return left @ right


def sum_of_outer_products(below: Float[Array, "batch m"], above: Float[Array, "batch n"]) -> Float[Array, "m n"]:
    """Returns belowᵀ·above.

    On a CPU, XLA is up to twice as fast when the transposed operand is the small one, which is usually
    `above`. The barrier keeps it from swapping them back.
    """
    return jax.lax.optimization_barrier(product(above.T, below)).T
