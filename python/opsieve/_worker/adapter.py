"""Calls one registered function with the tensors of a request. Each framework has a subclass."""

import functools
import importlib
import json
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from opsieve._fused import Caller, Fused, dtype_name, is_module, references, signature_of
from opsieve._kernel import Kernel, Unsupported
from opsieve._worker.call import Call, Signature, WrongResultError, assign, flatten, split_entry
from opsieve._worker.engine import DTYPE_NAMES, Backward, Device, Engine, Placed, Status


class Framework(Protocol):
    """Makes a library's tensors as views of the arena, with the case's own strides."""

    version: str

    def dtype(self, name: str) -> Any: ...
    def view(self, placed: Placed) -> Any: ...
    def is_tensor(self, value: object) -> bool: ...
    def copy(self, value: Any, placed: Placed) -> None: ...
    def seed(self, seed: int) -> None: ...
    def adapt(self, kernel: Kernel) -> "Adapter": ...


class Adapter:
    def __init__(self, kernel: Kernel, framework: Framework) -> None:
        self._kernel = kernel
        self._framework = framework
        self._function = by_keywords(kernel)
        self._signature = Signature(self._function)
        self._takes_out = "out" in self._signature.names and "out" not in getattr(
            kernel.op, "inputs", ()
        )
        self._traits = [*kernel.traits, *["inplace"] * ("inplace" in self._signature.names)]
        self._runs_models = kernel.op == "*"
        if self._runs_models:
            if (
                not {"onnx", "inputs"}
                <= {*self._signature.names}
                <= {"onnx", "inputs", "optimized"}
            ):
                raise TypeError('a kernel for "*" takes onnx and inputs, and may take optimized')
            self._traits.append("onnx")
        self._backward = Backward.NONE if kernel.backward is None else Backward.PROMISED
        # A dtype that the framework lacks, or a missing package, is an error of loading.
        for name in set(kernel.dtypes).intersection(DTYPE_NAMES):
            framework.dtype(name)

    @functools.cached_property
    def _backward_signature(self) -> Signature:
        assert self._kernel.backward is not None
        return Signature(self._kernel.backward)

    def declare(self, engine: Engine, device: Device) -> None:
        kernel, signature = self._kernel, self._signature
        contracts = {
            "takes": kernel.takes,
            "overwrites": " ".join(kernel.overwrites) or None,
            "no_grad": " ".join(kernel.no_grad) or None,
            "asserts": "|".join(kernel.asserts) or None,
        }
        lines = [f"{key}: {text}" for key, text in contracts.items() if text is not None]
        texts = [
            kernel.name,
            kernel.op if isinstance(kernel.op, str) else f"@{references.index(kernel.op)}",
            " ".join(kernel.dtypes),
            " ".join(signature.names + ["*"] * (signature.takes_all or self._runs_models)),
            "" if self._runs_models else " ".join(signature.mandatory),
            kernel.accuracy,
            kernel.accumulate,
            "\n".join(line.replace("\n", " ") for line in [" ".join(self._traits), *lines]),
        ]
        engine.declare(texts, [self._backward, self._takes_out, device])

    def declines(self, error: BaseException) -> bool:
        declared = self._kernel.declines
        return isinstance(error, Unsupported) or (declared is not None and declared(error))

    def run_pass(self, call: Call, backward: bool) -> None:
        return self._run_backward(call) if backward else self._run_forward(call)

    def _graph(self, text: str) -> Any:
        """Each node's attributes become what a kernel of its op would get."""
        graph = json.loads(text)
        for attrs in (node["attrs"] for node in graph["nodes"]):
            for name, value in attrs.items():
                if isinstance(value, list):
                    attrs[name] = tuple(value)
                elif value in ("nan", "inf", "-inf"):
                    attrs[name] = float(value)
                elif name == "dtype" and value is not None:
                    attrs[name] = self._framework.dtype(value)
        return graph

    def _gather_model(self, call: Call) -> None:
        call.arguments = dict(call.attributes)
        if isinstance(reason := call.arguments["onnx"], str):
            raise Unsupported(reason)
        views = {placed.name: self._framework.view(placed) for placed in call.placed_inputs}
        # The only input of a model that is not the case's is the condition of an If.
        true = importlib.import_module("numpy").array(True)
        fed = call.attributes["fed"].split()
        call.arguments["inputs"] = {name: views.get(name, true) for name in fed}

    def _gather_arguments(self, call: Call) -> None:
        if self._runs_models:
            return self._gather_model(call)
        call.arguments = call.attributes | {
            "manner": call.manner,
            "inplace": call.manner == "inplace",
        }
        op = self._kernel.op
        for name in ("dtype", "scale_dtype"):
            if isinstance(op, str) and call.arguments.get(name) is not None:
                call.arguments[name] = self._framework.dtype(call.arguments[name])
        inputs = call.arguments
        if self._kernel.op == "graph":
            call.arguments["graph"] = self._graph(call.attributes["graph"])
            inputs = call.arguments["inputs"] = {}
        for placed in call.placed_inputs:
            tensor = call.inputs[placed.name] = self._framework.view(placed)
            assign(inputs, placed.name, tensor)
        if isinstance(op, Fused):
            call.arguments |= op.described(call.arguments)

    def _call_function(self, call: Call) -> tuple[Any, Any]:
        """Returns the function's result, and the `out` that it was given, if any."""
        self._gather_arguments(call)
        return self._invoke(call)

    def _invoke(self, call: Call) -> tuple[Any, Any]:
        if "seed" in call.attributes:
            self._framework.seed(call.arguments["seed"])
        arguments = self._signature.select(call.arguments)
        if not self._takes_out:
            return self._function(**arguments), None
        out = self._framework.view(call.outputs[0])
        return self._function(**arguments, out=out), out

    def _run_forward(self, call: Call) -> None:
        result, out = self._call_function(call)
        call.results = flatten(out if result is None else result)
        # An op that only updates its inputs has this stand-in for an output.
        stands_in = (call.outputs[0].dtype, call.outputs[0].shape) == ("bool", (0,))
        if stands_in and (isinstance(self._kernel.op, Fused) or "updates" in call.attributes):
            return
        if isinstance(self._kernel.op, Fused):
            call.results = [each for each in call.results if each is not None]
        if len(call.results) != len(call.outputs):
            message = f"returned {len(call.results)} outputs, expected {len(call.outputs)}"
            raise WrongResultError(Status.WRONG_SHAPE, message)
        if call.manner == "channels_last":
            require_channels_last(call.results[0])
        for value, placed in zip(call.results, call.outputs, strict=True):
            if out is None or value is not out:
                self._deliver(f"output{placed.position or ''}", value, placed)

    def _gradients(self, call: Call, upstream: list[Any]) -> Any:
        """The gradient of each input that wants one, by its name."""
        assert self._kernel.backward is not None
        return self._kernel.backward(upstream, **self._backward_signature.select(call.arguments))

    def _run_backward(self, call: Call) -> None:
        upstream: list[Any] = [None] * len(call.results)
        for placed in call.grad_outputs:
            upstream[placed.position] = self._framework.view(placed)
        grads = self._gradients(call, upstream)
        if not isinstance(grads, Mapping):
            message = f"backward returned a {type(grads).__name__}, expected a dict by input name"
            raise WrongResultError(Status.WRONG_SHAPE, message)
        for placed in call.grads:
            stem, position = split_entry(placed.name)
            grad = grads.get(stem)
            if grad is not None and position is not None:
                grad = grad[position]
            if grad is None:
                given = ", ".join(repr(name) for name in grads if grads[name] is not None)
                message = f"backward returned no gradient for {placed.name}, but {given or 'none'}"
                raise WrongResultError(Status.NO_GRADIENT, message)
            self._deliver(f"grads.{placed.name}", grad, placed)

    def _deliver(self, label: str, value: Any, placed: Placed) -> None:
        """Copies a result into the arena, once its shape and dtype are the op's."""
        framework = self._framework
        is_tensor = framework.is_tensor(value)
        fits = is_tensor and value.shape == placed.shape
        if fits and value.dtype == framework.dtype(placed.dtype):
            return framework.copy(value, placed)
        got = (
            f"{dtype_name(value.dtype)}{list(value.shape)}"
            if is_tensor
            else f"a {type(value).__name__}"
        )
        raise WrongResultError(
            Status.WRONG_DTYPE if fits else Status.WRONG_SHAPE,
            f"{label} is {got}, expected {placed.dtype}{list(placed.shape)}",
        )


def by_keywords(kernel: Kernel) -> Callable[..., Any]:
    """A kernel that is a module, or is PyTorch's own, is called as a reference is."""
    op, function = kernel.op, kernel.function
    if isinstance(op, str) or not (is_module(function) or signature_of(function) is None):
        return function
    caller, varied = Caller(function, op.inputs, casts=True), op.varied
    return lambda device, **inputs: caller(inputs[varied].dtype if varied else None, device, inputs)


def require_channels_last(result: Any) -> None:
    strides = result.stride() if hasattr(result, "stride") else result.strides
    order = [axis for axis in (0, 2, 3, 1) if len(result.shape) == 4 and result.shape[axis] > 1]
    steps = [strides[axis] for axis in order]
    if steps != sorted(steps, reverse=True):
        raise WrongResultError(Status.WRONG_SHAPE, f"output has the strides {list(strides)}")
