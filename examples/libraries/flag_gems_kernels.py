"""FlagGems, which replaces PyTorch's own operators with Triton kernels.

pip install --no-deps flag_gems triton==3.6.0 && pip install sqlalchemy pyyaml
GEMS_VENDOR=nvidia opsieve check --interpret-triton --target flag_gems_kernels.py
"""

from typing import Any

import flag_gems as gems
import torch
import torch.nn.functional as F  # noqa: N812
from torch.utils._python_dispatch import TorchDispatchMode

import opsieve

REPLACED = {name: function for name, function, *_ in gems._FULL_CONFIG}

# Triton multiplies no matrices of wide integers.
PRODUCTS = ("matmul", "addmm", "baddbmm", "conv1d", "conv2d", "conv3d")


class UseGems(TorchDispatchMode):  # type: ignore[misc]
    """Does what flag_gems.enable does for CUDA tensors, for tensors on any device."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return REPLACED.get(op.name().removeprefix("aten::"), op)(*args, **kwargs or {})


def kernel(op: str, *takes: str, **declared: Any) -> Any:
    return opsieve.kernel(
        op,
        framework="torch",
        device="cuda",
        dtypes=["float32", "float16", "bfloat16"] + ["int64", "int32"] * (op not in PRODUCTS),
        accuracy="staged tf32 fast_math",
        takes=" and ".join(["not empty", *takes]),
        traits=["masked_zeros"],
        declines=lambda error: isinstance(error, AssertionError | NotImplementedError),
        **declared,
    )


def through_aten(op: str, differentiated: bool) -> None:
    function = getattr(F, op, None) or getattr(torch, op)

    def forward(**arguments: Any) -> Any:
        whole = op in ("max", "min") and arguments["dim"] is None
        with UseGems():
            return function(arguments["input"]) if whole else function(**arguments)

    def backward(grad_outputs: list[Any], **arguments: Any) -> Any:
        floats = {
            name: x.detach().requires_grad_()
            for name, x in arguments.items()
            if name in ("input", "weight", "bias") and x is not None and x.is_floating_point()
            if (op, name) != ("nll_loss", "weight")
        }
        with torch.enable_grad():
            y = forward(**arguments | floats)
        with UseGems():
            y = y[0] if isinstance(y, tuple) else y
            grads = torch.autograd.grad(y, [*floats.values()], grad_outputs[0])
        return dict(zip(floats, grads, strict=True))

    forward.__name__ = op
    (kernel(op, backward=backward) if differentiated else kernel(op, "not backward"))(forward)


# FlagGems has a kernel of its own for the backward pass of these.
DIFFERENTIATED = """softmax log_softmax layer_norm group_norm batch_norm nll_loss embedding gelu
silu elu sigmoid tanh relu glu avg_pool2d max_pool2d gather""".split()
OTHERS = """relu6 threshold celu selu softplus softshrink hardsigmoid logsigmoid prelu mse_loss
soft_margin_loss margin_ranking_loss pixel_unshuffle interpolate add sub mul div remainder pow
maximum minimum where clamp abs reciprocal sqrt rsqrt exp log erf sin cos tan acos atan ceil sum
mean std var cumsum max min argmax argmin topk cat index_select scatter masked_fill matmul addmm
baddbmm""".split()
for name in DIFFERENTIATED + OTHERS:
    through_aten(name, name in DIFFERENTIATED)

# PyTorch takes these apart before a dispatch mode sees them, so they are called directly.
for rank in (1, 2, 3):
    kernel(f"conv{rank}d", f"input.rank == {rank + 2} and padding_mode == 'zeros'")(
        lambda padding_mode, **rest: getattr(gems, f"conv{rest['input'].dim() - 2}d")(**rest)
    )
kernel("pad", "not backward")(lambda input, **rest: gems.pad(input, **rest))
kernel("rms_norm", "weight.given and eps.given")(lambda input, **rest: gems.rms_norm(input, **rest))
kernel("cross_entropy", no_grad=["target"])(
    lambda input, **rest: gems.cross_entropy_loss(input, **rest)
)
kernel("scaled_dot_product_attention", "query.rank == 4 and query.shape[3] in [16, 32, 64, 128]")(
    gems.scaled_dot_product_attention
)
