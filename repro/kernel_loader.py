import ctypes
import importlib
import inspect
import os
import sys
import types
from pathlib import Path

HAS_GPU = torch.cuda.device_count() > 0
if not HAS_GPU:
    os.environ.setdefault("TRITON_INTERPRET", "1")


def load_kernel(path, op, position):
    """Imports the file with a stand-in for opsieve, and returns the kernel with its declaration."""
    kernels = []

    def kernel(its_op, **declared):
        def register(function):
            name = getattr(its_op, "__name__", type(its_op).__name__).replace(
                "<lambda>", "function"
            )
            if op in (its_op, name):
                kernels.append((function, declared))
            return function

        return register

    stand_in = sys.modules["opsieve"] = types.ModuleType("opsieve")
    stand_in.kernel, stand_in.fused = kernel, lambda reference, **inputs: reference
    for description in ("Tensor", "Indices", "Lengths", "Offsets", "Scalar", "OneOf"):
        setattr(stand_in, description, lambda *arguments, **keywords: None)
    torch.manual_seed(0)  # As in a worker, for the weights of a module.
    stand_in.Unsupported = type("Unsupported", (Exception,), {})
    path = Path(sys.argv[1] if len(sys.argv) > 1 else path).resolve()
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.path[:0] = [str(path.parent), str(root)]
    package = ".".join(path.parent.relative_to(root).parts)
    module = sys.modules["the_kernels"] = types.ModuleType("the_kernels")
    module.__file__, module.__package__ = str(path), package
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    if position >= len(kernels):
        raise SystemExit(f"{path} registers no kernel for {op} with opsieve.kernel")
    return kernels[position]


def for_kernel(value):
    """A tensor or a dtype, as the kernel's framework has it."""
    if isinstance(value, list):
        return [for_kernel(entry) for entry in value]
    if declared["framework"] == "torch" or not isinstance(value, torch.Tensor | torch.dtype):
        return value
    numpy = importlib.import_module("numpy")
    if isinstance(value, torch.dtype):
        name = str(value).removeprefix("torch.")
        return numpy.dtype(getattr(numpy, name, None) or getattr(__import__("ml_dtypes"), name))
    storage, size = value.untyped_storage(), value.element_size()
    memory = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner, strides = value, [size * stride for stride in value.stride()]
    start = size * value.storage_offset()
    array = numpy.ndarray(value.shape, for_kernel(value.dtype), memory, start, strides)
    return jax.device_put(array.copy()) if declared["framework"] == "jax" else array


def flat(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in flat(part)]
    return [result]


def as_tensor(array):
    if torch.is_tensor(array):
        return array
    dtype, data = getattr(torch, str(array.dtype)), bytearray(array.tobytes())
    values = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return values.reshape(array.shape)


def taken_by(function, arguments):
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    extras = {"seed": 0, "manner": "", "inplace": False, "prepare": lambda module: module}
    extras |= {"device": torch.empty(0).device, "out": for_kernel(out)}
    given = {name: for_kernel(value) for name, value in arguments.items()}
    named = {name: value for name, value in (extras | given).items() if name in parameters}
    return given | named if takes_all else named


def forward():
    wants_gradients = declared["framework"] == "torch" and not declared.get("backward")
    with torch.set_grad_enabled(wants_gradients):
        result = function(**taken_by(function, arguments))
    return [as_tensor(leaf) for leaf in flat(out if result is None else result) if leaf is not None]


def backward(upstream, names, inputs):
    """The gradients of these inputs. `upstream` has None for an output without a gradient."""
    flowing = [i for i, grad in enumerate(upstream) if grad is not None]
    if own := declared.get("backward"):
        grads = own(for_kernel(upstream), **taken_by(own, arguments))
        entries = [name.rstrip("]").partition("[") for name in names]
        return [as_tensor(grads[name][int(i)] if i else grads[name]) for name, _, i in entries]
    if declared["framework"] == "jax":

        def of_inputs(*values):
            given = taken_by(function, arguments) | dict(zip(names, values, strict=True))
            return [flat(function(**given))[i] for i in flowing]

        pull = jax.vjp(of_inputs, *for_kernel(inputs))[1]
        seeds = [for_kernel(upstream[i]).conj() for i in flowing]
        return [as_tensor(grad.conj()) for grad in pull(seeds)]
    live = [i for i in flowing if outputs[i].requires_grad] or flowing
    results, seeds = [outputs[i] for i in live], [upstream[i] for i in live]
    return torch.autograd.grad(results, inputs, seeds, materialize_grads=True)
