"""torchao's quantisers, products and optimiser step, on the CPU.

pip install --no-deps torchao
opsieve check --target torchao_kernels.py
"""

from typing import Any

import torch
from torch import Tensor
from torchao import quantization
from torchao.kernel.intmm import int_scaled_matmul
from torchao.optim.adam import single_param_adam
from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize
from torchao.quantization import quant_primitives

import opsieve

FP4, E8M0 = torch.float4_e2m1fn_x2, "scale_dtype == 'float8_e8m0fnu'"
WIDE, FP8 = ["float32", "bfloat16"], ["float8_e4m3fn", "float8_e5m2"]
WHOLE = "block[0] == 1 and input.shape[1] % block[1] == 0 and input.contiguous"
ROUNDING = {"floor": ScaleCalculationMode.FLOOR, "ceil": ScaleCalculationMode.RCEIL}


def kernel(op: Any, dtypes: list[Any], *conditions: str, **declared: Any) -> Any:
    takes = " and ".join(["not empty", "not backward", *conditions])
    return opsieve.kernel(op, framework="torch", dtypes=dtypes, takes=takes, **declared)


@kernel("quantize", [*WIDE, *FP8, FP4], f"{WHOLE} and {E8M0} and scale_rounding != 'nearest'")
def mx(input: Tensor, dtype: Any, block: Any, scale_dtype: Any, scale_rounding: str) -> Any:
    scales, codes = to_mx(input, dtype, block[1], ROUNDING[scale_rounding])
    return codes.view(dtype), scales


@kernel("quantize", [*WIDE, FP4], f"{WHOLE} and scale_dtype == 'float8_e4m3fn' and block[1] == 16")
def nvfp4(input: Tensor, dtype: Any, block: Any, scale_dtype: Any, global_scale: Any) -> Any:
    scales, codes = nvfp4_quantize(input, block[1], global_scale)
    return codes.view(dtype), scales


@kernel("quantize", [*WIDE, "float16", *FP8], WHOLE, accuracy="staged")
def float8(input: Tensor, dtype: Any, block: Any) -> Any:
    scales = quant_primitives._choose_scale_float8(input, block, dtype)
    return quant_primitives._quantize_affine_float8(input, scales, dtype), scales


@kernel("dequantize", [*WIDE, *FP8], f"{WHOLE} and scale.dtype == 'float8_e8m0fnu'")
def from_mx(input: Tensor, scale: Tensor, dtype: Any, block: Any) -> Any:
    return to_dtype(input, scale, input.dtype, block[1], dtype)


@kernel(
    "dequantize",
    [*WIDE, "float16", "int8"],
    f"{WHOLE} and scale.dtype == 'float32'",
    accuracy="staged",
)
def from_int8(input: Tensor, scale: Tensor, dtype: Any, block: Any) -> Any:
    return quantization.dequantize_affine(
        input, block, scale, None, input.dtype, output_dtype=dtype
    )


@kernel("adamw_step", WIDE, accuracy="staged")
def adamw(param: Tensor, step: int, exp_avg: Tensor, exp_avg_sq: Tensor, **rest: Any) -> None:
    rest |= {"max_exp_avg_sq": None, "IS_ADAMW": True, "BF16_STOCHASTIC_ROUND": False}
    single_param_adam(
        param, step=torch.tensor(float(step)), exp_avg=exp_avg, exp_avg_sq=exp_avg_sq, **rest
    )


def scaled_product(a: Tensor, b: Tensor, scales: Tensor) -> Tensor:
    return (a.float() @ b.float() * scales.float()).to(scales.dtype)


kernel(
    opsieve.fused(scaled_product, a="m k : int8", b="k n : int8", scales="m 1"),
    WIDE,
    accuracy="staged",
)(lambda a, b, scales: int_scaled_matmul(a, b, scales))


@kernel(
    "weight_only_matmul",
    [*WIDE, "float16"],
    "bits == 8 and scales.dtype == input.dtype",
    accuracy="staged",
)
def int8_linear(input: Tensor, packed: Tensor, scales: Tensor, bits: int) -> Any:
    layer = torch.nn.Linear(*packed.shape[::-1], bias=False, dtype=input.dtype)
    quantization.quantize_(layer, quantization.Int8WeightOnlyConfig())
    layer.weight.qdata.copy_(packed.int() - 128)
    layer.weight.scale.copy_(scales)
    return layer(input)
