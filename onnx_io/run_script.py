"""Runs model.onnx on its inputs, and exits with 1 if an output is not that of answer.json."""

import inspect
import json
import os
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import onnx

# A file with a function that runs a model, also as an argument. Without one, ONNX Runtime does.
KERNEL_FILE = ""
OPTIMIZED = True


def on_onnxruntime(onnx, inputs, optimized):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    print("onnxruntime", onnxruntime.__version__)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(onnx, options).run(None, inputs)


def load_kernel(path):
    """Imports the file with a stand-in for opsieve."""
    kernels = []
    stand_in = sys.modules["opsieve"] = types.ModuleType("opsieve")
    stand_in.kernel = lambda *_, **__: kernels.append
    stand_in.Unsupported = type("Unsupported", (Exception,), {})
    runpy.run_path(path)
    return kernels[0]


def is_right(got, expected):
    """The values are computed in float64, and the budget bounds each one's rounding error."""
    if list(got.shape) != expected["shape"]:
        print(f"WRONG: got the shape {list(got.shape)}, expected {expected['shape']}")
        return False
    got, budget = got.ravel(), np.array([float(each) for each in expected["budget"]])
    whole = got.dtype.kind in "biu"
    values = np.array([(int if whole else float)(each) for each in expected["values"]])
    right = (got == values) | (budget == np.inf)
    if not whole:
        right |= (abs(got - values) <= budget) | (np.isnan(got) & np.isnan(values))
        right |= np.isinf(got) & (got == (values + np.copysign(budget, got)).astype(got.dtype))
    for place in expected.get("may_be_non_finite", []):
        right[place] |= not np.isfinite(got[place])
    shown = np.flatnonzero(~right)[:8]
    if len(shown):
        print(f"WRONG at {shown.tolist()}: got {got[shown]}, expected {values[shown]}")
    return right.all()


np.seterr(all="ignore")
folder = Path(__file__).parent
tensors = [onnx.load_tensor(path) for path in folder.glob("test_data_set_0/input_*.pb")]
arguments = {
    "onnx": (folder / "model.onnx").read_bytes(),
    "inputs": {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors},
    "optimized": OPTIMIZED,
}
path = sys.argv[1] if len(sys.argv) > 1 else KERNEL_FILE
run = load_kernel(path) if path else on_onnxruntime
outputs = run(**{name: arguments[name] for name in inspect.signature(run).parameters})
answer = json.loads((folder / "answer.json").read_text())["outputs"]
verdicts = [is_right(got, expected) for got, expected in zip(outputs, answer, strict=True)]
print("Every output is right." if all(verdicts) else "An output is wrong.")
raise SystemExit(0 if all(verdicts) else 1)
