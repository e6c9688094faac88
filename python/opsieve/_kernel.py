"""The decorator, and what it records."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from opsieve._fused import Fused, dtype_name, is_module, name_of

Function = TypeVar("Function", bound=Callable[..., Any])
Backward = Callable[..., Mapping[str, Any]]


class Unsupported(Exception):  # noqa: N818 (it is no error)
    """Raised by a kernel to decline a case. The reason is counted and shown."""


@dataclass(frozen=True)
class Kernel:
    op: str | Fused
    function: Callable[..., Any]
    framework: str
    dtypes: tuple[str, ...]
    accuracy: str
    accumulate: str
    backward: Backward | None
    declines: Callable[[BaseException], bool] | None
    traits: tuple[str, ...]
    device: str
    takes: str | None
    overwrites: tuple[str, ...]
    no_grad: tuple[str, ...]
    asserts: tuple[str, ...]
    module: str  # The one that was being imported when it was registered.

    @property
    def name(self) -> str:
        unnamed = name_of(self.function) if is_module(self.function) else "kernel"
        name = getattr(self.function, "__name__", unnamed)
        return self.op_name if name == "<lambda>" else name

    @property
    def op_name(self) -> str:
        return self.op if isinstance(self.op, str) else self.op.name


registered: list[Kernel] = []


def words(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(given.replace(",", " ").split() if isinstance(given, str) else given)


def importing_module() -> str:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next(
        (f.f_globals.get("__name__", "") for f in frames if f.f_code.co_name == "<module>"), ""
    )


def kernel(
    op: str | Fused,
    *,
    framework: str,
    dtypes: Iterable[object] = ("float32",),
    device: str = "cpu",
    accuracy: str | Iterable[str] = "strict",
    accumulate: object = None,
    backward: Backward | None = None,
    declines: Callable[[BaseException], bool] | None = None,
    traits: Iterable[str] = (),
    takes: str | None = None,
    overwrites: Iterable[str] = (),
    no_grad: Iterable[str] = (),
    asserts: Iterable[str] = (),
) -> Callable[[Function], Function]:
    """Registers the decorated function as a kernel for `op`, and leaves it as it is."""
    if framework not in ("torch", "numpy", "jax"):
        raise ValueError(f'framework must be "torch", "numpy" or "jax", not {framework!r}')
    if op == "*" and framework != "numpy":
        raise ValueError('a kernel for "*" runs ONNX models, and needs framework="numpy"')
    if device not in ("cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", not {device!r}')
    if device == "cuda" and framework != "torch":
        raise ValueError('device="cuda" needs framework="torch"')
    names = tuple(map(dtype_name, [dtypes] if isinstance(dtypes, str) else dtypes))
    if takes is not None and not isinstance(takes, str):
        raise TypeError('takes is a condition as text, such as "input.rank == 2"')
    fields: dict[str, Any] = {
        "framework": framework,
        "dtypes": names,
        "accuracy": accuracy if isinstance(accuracy, str) else " ".join(accuracy),
        "accumulate": "" if accumulate is None else dtype_name(accumulate),
        "backward": backward,
        "declines": declines,
        "traits": words(traits),
        "device": device,
        "takes": takes,
        "overwrites": words(overwrites),
        "no_grad": words(no_grad),
        "asserts": (asserts,) if isinstance(asserts, str) else tuple(asserts),
    }

    def register(function: Function) -> Function:
        registered.append(Kernel(op, function, module=importing_module(), **fields))
        return function

    return register
