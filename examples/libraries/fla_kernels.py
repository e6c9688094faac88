"""flash-linear-attention's Triton kernels, against the catalogue and against plain PyTorch.

pip install --no-deps fla-core einops
opsieve check --interpret-triton --target fla_kernels.py
"""

import re
from typing import Any

import torch
from fla import ops
from fla.modules import activations
from fla.modules.causal_conv1d import causal_conv1d
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.fused_linear_cross_entropy import fused_linear_cross_entropy_loss
from fla.modules.norm import l2norm, layernorm
from fla.modules.rotary import rotary_embedding
from fla.modules.token_shift import token_shift
from fla.ops.attn.decoding import attn_decoding_one_step
from fla.ops.hgrn import chunk_hgrn, fused_recurrent_hgrn
from fla.ops.utils import chunk_global_cumsum, mean_pooling
from torch import Tensor

import opsieve

DTYPES = ["float32", "float16", "bfloat16"]


def kernel(op: Any, *takes: str, **declared: Any) -> Any:
    declared = {"accuracy": "staged tf32", "traits": ["masked_zeros"]} | declared
    declared["declines"] = lambda error: re.search("support|not be larger", str(error)) is not None
    declared["takes"] = " and ".join(["not empty", *takes])
    return opsieve.kernel(op, framework="torch", device="cuda", dtypes=DTYPES, **declared)


kernel("sigmoid", "input.rank >= 1")(lambda input: activations.sigmoid(input))
kernel("logsigmoid", "input.rank >= 1")(lambda input: activations.logsigmoid(input))
kernel("silu", "input.rank >= 1")(lambda input: activations.swish(input))
kernel("gated_activation")(lambda input: activations.swiglu(*input.chunk(2, -1)))
kernel("layer_norm", "weight.rank == 1")(
    lambda input, normalized_shape, weight, eps, bias=None: layernorm.layer_norm(
        input, weight, bias, eps=eps
    )
)
kernel("rms_norm", "weight.rank == 1 and eps.given")(
    lambda input, normalized_shape, weight, eps: layernorm.rms_norm(input, weight, None, eps=eps)
)
kernel("add_rms_norm")(
    lambda input, residual, weight, eps: layernorm.rms_norm(
        input, weight, None, residual, eps, True
    )
)
kernel("rope", "cos.dtype == input.dtype")(
    lambda input, cos, sin, interleaved: rotary_embedding(input[None], cos, sin, interleaved)[0]
)


@kernel("cross_entropy", "input.rank == 2 and target.rank == 1 and reduction == 'none'")
def cross_entropy(
    input: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Any:
    losses, _ = cross_entropy_loss(input, target, label_smoothing, ignore_index=ignore_index)
    return losses.to(input.dtype)


@kernel("linear_cross_entropy", "input.rank == 2 and reduction != 'none'")
def linear_cross_entropy(input: Tensor, softcap: float | None, **arguments: Any) -> Any:
    loss = fused_linear_cross_entropy_loss(input, logit_softcapping=softcap, **arguments)
    return loss.to(input.dtype)


@kernel("causal_conv1d", "weight.shape[1] > 1", no_grad=["output1"])
def convolution(input: Tensor, weight: Tensor, state: Tensor | None, **options: Any) -> Any:
    # Its state has one more column, which is too old to be read.
    state = None if state is None else torch.nn.functional.pad(state, (1, 0))
    y, state = causal_conv1d(
        input.mT, weight, initial_state=state, output_final_state=True, **options
    )
    return y.mT, state[..., 1:]


def delta_rule(function: Any) -> Any:
    def call(query: Tensor, key: Tensor, value: Tensor, gate: Tensor, **rest: Any) -> Any:
        rest["initial_state"], lengths = rest.pop("state"), rest["cu_seqlens"]
        rest["cu_seqlens"] = None if lengths is None else lengths.long()
        return function(query, key, value, g=gate, output_final_state=True, **rest)

    call.__name__ = function.__name__
    return call


kernel("gated_delta_rule")(delta_rule(ops.chunk_gated_delta_rule))
kernel("gated_delta_rule", "not backward")(delta_rule(ops.fused_recurrent_gated_delta_rule))


@kernel(
    "scaled_dot_product_attention",
    "query.rank == 4 and is_causal and key.shape[2] == query.shape[2]",
)
def attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None, is_causal: bool
) -> Any:
    q, k, v = (x.transpose(1, 2) for x in (query, key, value))
    return ops.parallel_attn(q, k, v, scale=scale).transpose(1, 2)


def decoding(q: Tensor, k: Tensor, v: Tensor, offsets: Tensor) -> Tensor:
    lengths = offsets.diff().tolist()
    parts = zip(q[0].float(), k[0].float().split(lengths), v[0].float().split(lengths), strict=True)
    scale = q.shape[-1] ** -0.5
    rows = [(((q * k).sum(-1, True) * scale).softmax(0) * v).sum(0) for q, k, v in parts]
    return torch.stack(rows)[None].to(v.dtype)


def gated_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor, state: Tensor) -> Any:
    outputs = []
    for qt, kt, vt, gt in zip(*(x.float().unbind(1) for x in (q, k, v, g)), strict=True):
        state = state * gt.exp()[..., None] + kt[..., None] * vt[..., None, :]
        outputs.append((qt[..., None] * q.shape[-1] ** -0.5 * state).sum(-2))
    return torch.stack(outputs, 1).to(v.dtype), state


def hgrn(x: Tensor, g: Tensor, state: Tensor) -> Tensor:
    steps = zip(x.float().unbind(1), g.float().unbind(1), strict=True)
    return torch.stack([state := state * gt.exp() + xt for xt, gt in steps], 1).to(x.dtype)


def shifted(x: Tensor) -> Tensor:
    return torch.nn.functional.pad(x, (0, 0, 1, -1)) - x


def unit(x: Tensor) -> Tensor:
    return (x.float() / (x.float().square().sum(-1, True) + 1e-6).sqrt()).to(x.dtype)


def pooled(x: Tensor, size: int) -> Tensor:
    return torch.stack([chunk.mean(1) for chunk in x.split(size, 1)], 1)


def summed(x: Tensor, reverse: bool) -> Tensor:
    return x.float().flip(1).cumsum(1).flip(1) if reverse else x.float().cumsum(1)


def decays(pattern: str) -> Any:
    return opsieve.Tensor(pattern, low=-8, high=0)


LINEAR = {"q": "b t h k", "k": "b t h k", "v": "b t h v", "state": "b h k v : float32"}
GATED = opsieve.fused(gated_attention, **LINEAR, g=decays("b t h k"))
HGRN = opsieve.fused(hgrn, x="b t d", g=decays("b t d"), state="b d : float32")
OFFSETS = opsieve.Offsets("b+1", total="t")


@kernel(GATED)
def chunked(q: Tensor, k: Tensor, v: Tensor, g: Tensor, state: Tensor) -> Any:
    return ops.chunk_gla(q, k, v, g, initial_state=state, output_final_state=True)


@kernel(GATED)
def recurrent(q: Tensor, k: Tensor, v: Tensor, g: Tensor, state: Tensor) -> Any:
    return ops.fused_recurrent_gla(q, k, v, g, initial_state=state, output_final_state=True)


@kernel(HGRN)
def chunked_hgrn(x: Tensor, g: Tensor, state: Tensor) -> Any:
    return chunk_hgrn(x, g, state)[0]


@kernel(HGRN)
def recurrent_hgrn(x: Tensor, g: Tensor, state: Tensor) -> Any:
    return fused_recurrent_hgrn(x, g, state)[0]


kernel(opsieve.fused(decoding, q="1 b h d", k="1 t h d", v="1 t h e", offsets=OFFSETS))(
    lambda q, k, v, offsets: attn_decoding_one_step(q, k, v, cu_seqlens=offsets)
)
kernel(opsieve.fused(shifted, x="b t d"))(lambda x: token_shift(x))
kernel(opsieve.fused(unit, x="... d"))(lambda x: l2norm.l2norm(x))
kernel(opsieve.fused(pooled, x="b t h d", size=opsieve.OneOf(16, 64)))(
    lambda x, size: mean_pooling(x, size)
)
kernel(opsieve.fused(summed, x="b t h d", reverse=opsieve.OneOf(False, True)))(
    lambda x, reverse: chunk_global_cumsum(x, reverse)
)
