"""OpenVINO, which gets each case as an ONNX model.

pip install --no-deps openvino && pip install numpy    # without its telemetry package
opsieve check --target openvino_runtime.py
"""

from typing import Any

import openvino

import opsieve

CORE = openvino.Core()
# By default it computes in bfloat16 where the processor has that.
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


def lacks(error: BaseException) -> bool:
    return "unconverted_ops_report" in str(error)


@opsieve.kernel("*", framework="numpy", dtypes=["float32", "int32"], declines=lacks)
def run(onnx: bytes, inputs: dict[str, Any]) -> Any:
    model = CORE.compile_model(CORE.read_model(onnx), "CPU", SETTINGS)
    return model(list(inputs.values())).to_tuple()
