"""The importer gives each form of a node the values that ONNX Runtime gives it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from harness import opsieve

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def ints(*values):
    return np.array(values, "int64")


IMAGE, FILTER, ROWS = floats(2, 2, 5, 6), floats(2, 2, 2, 3), floats(3, 4)
STRIDED = {"kernel_shape": [2, 3], "strides": [2, 2]}
SPARSE = helper.make_sparse_tensor(
    numpy_helper.from_array(floats(2)), numpy_helper.from_array(ints(1, 4)), [2, 3]
)
# The type, the inputs, the attributes, and perhaps the number of outputs and the opset.
NODES = [
    ("Constant", [], {"value_ints": [1, 2]}),
    ("Constant", [], {"value_floats": [0.5]}),
    ("Constant", [], {"value_int": 0}),
    ("Constant", [], {"value_float": 1.5}),
    ("Constant", [], {"sparse_value": SPARSE}),
    ("Gemm", [ROWS, floats(4, 2)], {}),
    ("Gemm", [ROWS, floats(2, 3)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    ("Gemm", [ROWS, floats(2, 4), floats(3, 1)], {"transB": 1, "beta": 2.0}),
    ("Conv", [IMAGE, FILTER], {"auto_pad": "SAME_UPPER"}),
    ("Conv", [IMAGE, FILTER, floats(2)], {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    ("Conv", [IMAGE, FILTER], {"pads": [0, 2, 1, 0]}),
    ("ConvTranspose", [IMAGE, FILTER, floats(2)], {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ("ConvTranspose", [IMAGE, FILTER], {"output_shape": [9, 12], "strides": [2, 2]}),
    ("MaxPool", [IMAGE], STRIDED | {"auto_pad": "SAME_UPPER"}, 2),
    ("MaxPool", [IMAGE], STRIDED | {"pads": [1, 2, 0, 0], "ceil_mode": 1, "storage_order": 1}, 2),
    ("AveragePool", [IMAGE], STRIDED | {"auto_pad": "SAME_LOWER"}),
    ("AveragePool", [IMAGE], STRIDED | {"dilations": [2, 1], "pads": [1, 0, 0, 1]}),
    ("Pad", [ROWS, ints(-1, 2, 1, 0)], {"mode": "edge"}),
    ("Softmax", [IMAGE], {"axis": 1}, 1, 11),
    ("LayerNormalization", [ROWS, floats(1), floats(4)], {}, 3),
    ("ReduceSum", [ROWS], {"noop_with_empty_axes": 1}),
    ("ReduceSum", [np.arange(6, dtype="int32")], {}),
    ("ReduceMax", [IMAGE, ints(0, -1)], {"keepdims": 0}),
    ("Max", [ROWS, floats(4), floats(3, 1)], {}),
    ("Pow", [ints(2, 3), np.float32(2)], {}),
    ("Clip", [ROWS], {}),
    ("Dropout", [ROWS], {}, 2),
    ("Slice", [IMAGE, ints(-1, 1), ints(-9, 5), ints(3, 2), ints(-2, 2)], {}),
    ("Split", [floats(7)], {"num_outputs": 3}, 3),
    ("TopK", [ints(1, 3, 3, 3), ints(2)], {}, 2),
    ("Range", [np.int64(3), np.int64(0), np.int64(1)], {}),
]


def model_of(nodes, constants, outputs, opset):
    weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()]
    graph = helper.make_graph(
        nodes, "net", [], [*map(helper.make_empty_tensor_value_info, outputs)], weights
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def untested_nodes(kind, inputs, attrs, count=1, opset=21, error=0):
    """Further nodes look up row 1 of a table of one row, if an output is not the expected one."""
    constants = {f"x{i}": x for i, x in enumerate(inputs)}
    outputs = [f"y{i}" for i in range(count)]
    nodes = [helper.make_node(kind, [*constants], outputs, **attrs)]

    def then(kind, *inputs, **attrs):
        nodes.append(helper.make_node(kind, inputs, [f"z{len(nodes)}"], **attrs))
        return nodes[-1].output[0]

    copies = [then("Identity", y) for y in outputs]
    session = onnxruntime.InferenceSession(
        model_of(nodes, constants, copies, opset).SerializeToString()
    )
    constants |= {"table": ints(0), "bound": np.float64(1e-4)}
    for y, expected in zip(outputs, session.run(None, {}), strict=True):
        constants |= {
            f"{y} values": expected.astype("float64") + error,
            f"{y} shape": ints(*expected.shape),
        }
        difference = then("Abs", then("Sub", then("Cast", y, to=11), f"{y} values"))
        then("Gather", "table", then("Cast", then("Greater", difference, "bound"), to=7))
        then("Gather", "table", then("Abs", then("Sub", then("Shape", y), f"{y} shape")))
    onnx.save(model_of(nodes, constants, outputs, opset), "net.onnx")
    run = opsieve("check", "--model", "net.onnx", "--property", "reference")
    assert "of the model's" in run.out, run.err
    reasons = [line for line in run.report["not_tested"] if " of type " in line]
    return [
        line
        for line in reasons
        if "no kernel" not in line and "declined" not in line and "inconclusive" not in line
    ]


@pytest.mark.parametrize("node", NODES, ids=[node[0] for node in NODES])
def test_a_valid_node_is_read_with_its_values(node):
    assert untested_nodes(*node) == []


def test_a_wrong_value_would_show():
    assert "outside [0, 0]" in untested_nodes("Relu", [ROWS], {}, error=1)[0]
