"""JAX on the CPU. Each new shape is compiled, so it takes few cases a second.

opsieve check --target jax_kernels.py
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax, nn
from jax.scipy import special

import opsieve

FLOATS = ["float64", "float32", "float16", "bfloat16"]


def kernel(op: str, function: Any, *conditions: str) -> None:
    # XLA treats subnormal numbers as zeros on the CPU.
    takes = " and ".join(["same_dtype", "not has_subnormals", *conditions])
    opsieve.kernel(op, framework="jax", dtypes=FLOATS, accuracy="staged", takes=takes)(function)


def unary(function: Any) -> Any:
    return lambda input: function(input)


def reduction(function: Any) -> Any:
    return lambda input, dim, keepdim: function(input, axis=dim, keepdims=keepdim)


def convolution(
    input: Any, weight: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Any:
    sides = padding.upper() if isinstance(padding, str) else [(each, each) for each in padding]
    return lax.conv_general_dilated(input, weight, stride, sides, None, dilation, None, groups)


def attention(
    query: Any, key: Any, value: Any, attn_mask: Any, enable_gqa: bool, **rest: Any
) -> Any:
    if attn_mask is not None:
        full = jnp.broadcast_to(attn_mask, (*query.shape[:3], key.shape[2]))
        rest["mask" if attn_mask.dtype == bool else "bias"] = full
    del rest["dropout_p"]
    q, k, v = (x.swapaxes(1, 2) for x in (query, key, value))
    return nn.dot_product_attention(q, k, v, **rest).swapaxes(1, 2)


def resize(input: Any, size: Any, mode: str, antialias: bool) -> Any:
    method = "nearest" if mode == "nearest-exact" else "linear"
    return jax.image.resize(input, input.shape[:2] + size, method, antialias)


for op in "relu relu6 sigmoid selu silu mish softplus".split():
    kernel(op, unary(getattr(nn, op)))
for op in "tanh sqrt exp log log2 sin cos tan asin acos atan".split():
    kernel(op, unary(getattr(jnp, op)))
for op, function in {
    "hardswish": nn.hard_swish,
    "hardsigmoid": nn.hard_sigmoid,
    "logsigmoid": nn.log_sigmoid,
    "softsign": nn.soft_sign,
    "erf": special.erf,
    "rsqrt": lax.rsqrt,
}.items():
    kernel(op, unary(function))
for op, function in {"sum": jnp.sum, "mean": jnp.mean, "logsumexp": special.logsumexp}.items():
    kernel(op, reduction(function), "input.rank > 0 and dim != []")

AXIS = "input.rank > 0 and not empty"
kernel("elu", lambda input, alpha: nn.elu(input, alpha))
kernel("celu", lambda input, alpha: nn.celu(input, alpha))
kernel("gelu", lambda input, approximate: nn.gelu(input, approximate == "tanh"))
kernel("glu", lambda input, dim: nn.glu(input, dim), AXIS)
kernel("softmax", lambda input, dim: nn.softmax(input, dim), AXIS)
kernel("log_softmax", lambda input, dim: nn.log_softmax(input, dim), AXIS)
kernel("cumsum", lambda input, dim: jnp.cumsum(input, dim), AXIS)
kernel(
    "var",
    lambda input, dim, correction: jnp.var(input, dim, ddof=correction),
    f"{AXIS} and dim != []",
)
kernel(
    "std",
    lambda input, dim, correction: jnp.std(input, dim, ddof=correction),
    f"{AXIS} and dim != []",
)
kernel(
    "layer_norm",
    lambda input, normalized_shape, eps: nn.standardize(
        input, tuple(range(-len(normalized_shape), 0)), epsilon=eps, algorithm="stable"
    ),
    AXIS,
)
kernel("pow", lambda input, exponent: jnp.power(input, exponent))
kernel("div", lambda input, other: jnp.divide(input, other))
kernel("remainder", lambda input, other: jnp.remainder(input, other))
kernel("matmul", lambda input, other: jnp.matmul(input, other))
kernel("conv1d", convolution, "input.rank == 3")
kernel("conv2d", convolution, "input.rank == 4")
kernel("interpolate", resize, "size.given and mode in ['nearest-exact', 'linear', 'bilinear']")
kernel(
    "scaled_dot_product_attention",
    attention,
    "query.rank == 4 and value.shape[3] == key.shape[3] and dropout_p == 0 and not empty",
)
