"""MLX on the CPU, through NumPy. Its arrays get the case's strides.

pip install mlx[cpu] ml_dtypes
opsieve check --target mlx_kernels.py
"""

import functools
from typing import Any

import mlx.core as mx
import numpy as np
from mlx import nn

import opsieve

# MLX would start a C++ compiler for each activation and each rank.
mx.disable_compile()
FLOATS = ("float32", "float16", "bfloat16")


def to_mlx(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    steps = [stride // value.itemsize for stride in value.strides]
    span = 1 + sum((size - 1) * step for size, step in zip(value.shape, steps, strict=True))
    storage = np.lib.stride_tricks.as_strided(value, [span], [value.itemsize])
    return mx.as_strided(mx.array(storage), value.shape, steps)


def to_numpy(array: Any) -> Any:
    if array.dtype == mx.bfloat16:
        return np.array(array.astype(mx.float32)).astype("bfloat16")
    return np.array(array)


def kernel(op: str, function: Any, *takes: str, dtypes: Any = FLOATS) -> None:
    @functools.wraps(function)
    def forward(**arguments: Any) -> Any:
        return to_numpy(function(**{name: to_mlx(x) for name, x in arguments.items()}))

    def backward(grad_outputs: list[Any], /, **arguments: Any) -> Any:
        named = function.__code__.co_varnames[: function.__code__.co_argcount]
        given = {name: to_mlx(x) for name, x in arguments.items() if name in named}
        floats = [name for name in given if str(getattr(arguments[name], "dtype", "")) in FLOATS]
        _, grads = mx.vjp(
            lambda *values: function(**given | dict(zip(floats, values, strict=True))),
            [given[name] for name in floats],
            [to_mlx(grad_outputs[0])],
        )
        return dict(zip(floats, map(to_numpy, grads), strict=True))

    opsieve.kernel(
        op,
        framework="numpy",
        dtypes=dtypes,
        accuracy="staged",
        backward=backward,
        takes=" and ".join(["not empty", "same_dtype", *takes]),
        declines=lambda error: "supported" in str(error) or "implemented" in str(error).lower(),
    )(forward)


def unary(function: Any) -> Any:
    return lambda input: function(input)


def reduction(function: Any) -> Any:
    return lambda input, dim, keepdim: function(input, axis=dim, keepdims=keepdim)


def channels_last(function: Any, x: Any) -> Any:
    return mx.moveaxis(function(mx.moveaxis(x, 1, -1)), -1, 1)


def convolution(
    input: Any, weight: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Any:
    filters = mx.moveaxis(weight, 1, -1)
    return channels_last(
        lambda x: mx.conv_general(x, filters, stride, padding, dilation, groups=groups), input
    )


def transposed(
    input: Any, weight: Any, stride: Any, padding: Any, dilation: Any, output_padding: Any
) -> Any:
    filters = mx.moveaxis(weight, 0, -1)
    return channels_last(
        lambda x: mx.conv_transpose2d(x, filters, stride, padding, dilation, output_padding), input
    )


def pool(layer: Any) -> Any:
    return lambda input, kernel_size, stride, padding: channels_last(
        layer(kernel_size, stride, padding), input
    )


def upsample(input: Any, scale_factor: Any, mode: str, align_corners: bool | None) -> Any:
    method = {"nearest-exact": "nearest", "bilinear": "linear", "bicubic": "cubic"}.get(mode, mode)
    return channels_last(nn.Upsample(scale_factor, method, bool(align_corners)), input)


def attention(
    query: Any, key: Any, value: Any, attn_mask: Any, scale: Any, enable_gqa: bool
) -> Any:
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    return mx.fast.scaled_dot_product_attention(query, key, value, scale=scale, mask=attn_mask)


def pad(input: Any, pad: Any, mode: str) -> Any:
    sides = [(0, 0)] * (input.ndim - len(pad) // 2) + [*zip(pad[-2::-2], pad[::-2], strict=True)]
    return mx.pad(input, sides, "edge" if mode == "replicate" else mode)


def quantized(input: Any, packed: Any, scales: Any, zeros: Any, bits: int, group_size: int) -> Any:
    codes, biases = mx.contiguous(packed).view(mx.uint32), -zeros * scales
    return mx.quantized_matmul(input, codes, scales, biases, group_size=group_size, bits=bits)


for op in "relu relu6 selu silu mish softplus softsign hardswish".split():
    kernel(op, unary(getattr(nn, op)))
for op in "sigmoid tanh sqrt rsqrt exp log log2 erf sin cos tan asin acos atan floor".split():
    kernel(op, unary(getattr(mx, op)))
AXIS, NUMBERS = "input.rank > 0 and dim != []", (*FLOATS, "int64", "int32", "int8", "uint8")
for op in ("sum", "mean", "logsumexp"):
    kernel(op, reduction(getattr(mx, op)), AXIS)
for rank in (1, 2, 3):
    shaped = f"input.rank == {rank + 2}"
    kernel(f"conv{rank}d", convolution, f"{shaped} and padding != 'same' and padding != 'valid'")
    kernel(f"max_pool{rank}d", pool(getattr(nn, f"MaxPool{rank}d")), shaped)
    kernel(f"avg_pool{rank}d", pool(getattr(nn, f"AvgPool{rank}d")), shaped)

NORM = "weight.rank == 1 and eps.given"
kernel("logsigmoid", unary(nn.log_sigmoid))
kernel("elu", lambda input, alpha: nn.elu(input, alpha))
kernel("celu", lambda input, alpha: nn.celu(input, alpha))
kernel(
    "gelu", lambda input, approximate: (nn.gelu_approx if approximate == "tanh" else nn.gelu)(input)
)
kernel("softmax", lambda input, dim: mx.softmax(input, dim, precise=True), AXIS)
kernel("log_softmax", lambda input, dim: nn.log_softmax(input, dim), AXIS)
kernel("cumsum", lambda input, dim: mx.cumsum(input, dim), AXIS)
kernel("var", lambda input, dim: mx.var(input, dim, ddof=1), AXIS)
kernel("argmax", lambda input, dim: mx.argmax(input, dim).astype(mx.int64), AXIS, dtypes=NUMBERS)
kernel("pow", lambda input, exponent: mx.power(input, exponent), dtypes=NUMBERS)
kernel("remainder", lambda input, other: mx.remainder(input, other), dtypes=NUMBERS)
kernel("maximum", lambda input, other: mx.maximum(input, other), dtypes=NUMBERS)
kernel("matmul", lambda input, other: input @ other)
kernel("addmm", lambda input, mat1, mat2, alpha, beta: mx.addmm(input, mat1, mat2, alpha, beta))
kernel("embedding", lambda input, weight: weight[input])
kernel(
    "rms_norm",
    lambda input, normalized_shape, weight, eps: mx.fast.rms_norm(input, weight, eps),
    NORM,
)
kernel(
    "layer_norm",
    lambda input, normalized_shape, weight, bias, eps: mx.fast.layer_norm(input, weight, bias, eps),
    NORM,
)
kernel("conv_transpose2d", transposed, "input.rank == 4")
kernel(
    "interpolate",
    upsample,
    "scale_factor.given and mode in ['nearest', 'linear', 'bilinear', 'bicubic']",
)
kernel("scaled_dot_product_attention", attention, "query.rank == 4")
kernel("pad", pad, "pad >= 0 and mode != 'circular'")
kernel(
    "weight_only_matmul",
    quantized,
    "group_size in [32, 64, 128] and input.shape[-1] % group_size == 0",
    "zeros.given and not backward",
)
