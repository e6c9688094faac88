"""Liger-Kernel's Triton kernels, against the catalogue and against plain PyTorch.

pip install --no-deps liger-kernel
opsieve check --interpret-triton --target liger_kernels.py
"""

from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from liger_kernel.ops import LigerFusedMoEFunction
from liger_kernel.transformers import functional as liger
from torch import Tensor

import opsieve

DTYPES = ["float32", "float16", "bfloat16"]


def kernel(op: Any, *takes: str, **declared: Any) -> Any:
    # Liger rounds between its steps as Hugging Face's models do, and works in place to save memory.
    declared = {"accuracy": "staged", "overwrites": ["grad_outputs"]} | declared
    declared["declines"] = lambda error: "exceeds the recommended Triton blocksize" in str(error)
    declared["takes"] = " and ".join(["not empty", *takes])
    return opsieve.kernel(op, framework="torch", device="cuda", dtypes=DTYPES, **declared)


@kernel("softmax", "input.rank >= 1 and dim == -1")
def softmax(input: Tensor, dim: int) -> Any:
    return liger.liger_softmax(input)


@kernel("rms_norm", "input.rank >= 2 and weight.rank == 1 and eps.given")
def rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor, eps: float) -> Any:
    return liger.liger_rms_norm(input, weight, eps)


@kernel("add_rms_norm", "input.rank >= 2")
def add_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float
) -> Any:
    return liger.liger_fused_add_rms_norm(input, residual, weight, eps, weight_offset)


@kernel("layer_norm", "input.rank >= 2 and weight.rank == 1 and bias.given")
def layer_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor, bias: Tensor, eps: float
) -> Any:
    return liger.liger_layer_norm(input, weight, bias, eps)


@kernel("group_norm", "input.rank > 2 and weight.given and bias.given")
def group_norm(input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return liger.liger_group_norm(input, weight, bias, input.shape[1], num_groups, eps)


@kernel("gated_activation", "activation != 'gelu'")
def gated_activation(input: Tensor, activation: str = "silu") -> Any:
    function = liger.liger_swiglu if activation == "silu" else liger.liger_geglu
    return function(*input.clone().chunk(2, -1))


@kernel("rope", "cos.shape[0] == input.shape[0]", overwrites=["input", "grad_outputs"])
def rope(input: Tensor, cos: Tensor, sin: Tensor) -> Any:
    query, tables = input.transpose(0, 1)[None], [x.repeat(1, 1, 2) for x in (cos, sin)]
    return liger.liger_rope(query, query.detach().clone(), *tables)[0][0].transpose(0, 1)


@kernel("cross_entropy", "input.rank == 2 and target.rank == 1", overwrites=["input"])
def cross_entropy(input: Tensor, target: Tensor, **options: Any) -> Any:
    return liger.liger_cross_entropy(input, target, **options).to(input.dtype)


@kernel("linear_cross_entropy", "input.rank == 2")
def linear_cross_entropy(input: Tensor, **arguments: Any) -> Any:
    return liger.liger_fused_linear_cross_entropy(input, **arguments).to(input.dtype)


@kernel("kl_div", "input.rank == 2 and target.rank == 2", no_grad=["target"])
def kl_div(input: Tensor, **arguments: Any) -> Any:
    return liger.liger_kl_div(input, **arguments).to(input.dtype)


@kernel("fused_moe")
def fused_moe(
    input: Tensor, w_gate_up: Tensor, w_down: Tensor, expert_ids: Tensor, expert_weights: Tensor
) -> Any:
    return LigerFusedMoEFunction.apply(input, w_gate_up, w_down, expert_ids, expert_weights)


def dyt(x: Tensor, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return gamma * torch.tanh(alpha * x) + beta


def poly_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    powers = [F.rms_norm(x.float() ** n, x.shape[-1:], eps=1e-6) for n in (3, 2, 1)]
    return (sum(w * power for w, power in zip(weight, powers, strict=True)) + bias).to(x.dtype)


def sparsemax(x: Tensor, dim: int) -> Tensor:
    rows = x.float().movedim(dim, -1)
    sums = rows.sort(descending=True).values.cumsum(-1) - 1
    threshold = (sums / torch.arange(1, rows.shape[-1] + 1)).amax(-1, keepdim=True)
    return (rows - threshold).relu().movedim(-1, dim).to(x.dtype)


def total_variation(p: Tensor, q: Tensor, reduction: str) -> Tensor:
    distances = (p.float() - q.detach().float()).abs() / 2
    divisor = {"sum": 1, "batchmean": len(p), "mean": p.numel()}.get(reduction)
    return (distances.sum() / divisor if divisor else distances).to(p.dtype)


def neighborhood_attention(q: Tensor, k: Tensor, v: Tensor, size: int, dilation: int) -> Tensor:
    distance = (torch.arange(q.shape[2])[:, None] - torch.arange(q.shape[2])).abs()
    near = (distance <= size // 2 * dilation) & (distance % dilation == 0)
    return F.scaled_dot_product_attention(q, k, v, near)


SHARE = opsieve.Tensor("t v", low=0, high=1)
REDUCTION = opsieve.OneOf("batchmean", "sum", "mean", "none")
WINDOW = {"size": opsieve.OneOf(3, 5, 7), "dilation": opsieve.Scalar(1, 3)}

kernel(opsieve.fused(dyt, x="... t d", alpha="1", gamma="d", beta="d"))(liger.liger_dyt)
kernel(opsieve.fused(poly_norm, x="... t d", weight="3", bias=""))(
    lambda x, weight, bias: liger.liger_poly_norm(x, weight, bias)
)
kernel(opsieve.fused(sparsemax, x="... t d", dim=opsieve.OneOf(-1, 0)))(
    lambda x, dim: liger.liger_sparsemax(x, dim)
)
kernel(opsieve.fused(total_variation, p=SHARE, q=SHARE, reduction=REDUCTION), no_grad=["q"])(
    lambda p, q, reduction: liger.liger_tvd(p, q, reduction=reduction).to(p.dtype)
)
kernel(
    opsieve.fused(neighborhood_attention, q="b h t d", k="b h t d", v="b h t d", **WINDOW),
    accuracy="staged tf32",
)(lambda q, k, v, size, dilation: liger.liger_fused_neighborhood_attention(q, k, v, size, dilation))
