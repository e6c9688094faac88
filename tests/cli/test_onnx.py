"""The onnxruntime target, exported models, and real ones."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import case_file, corpus_folders, kernel_file, opsieve, shell


def test_130_ops_run_and_their_models_pass_the_checker():
    flags = ["--target", "onnxruntime", "--property", "reference", "--max-elements", 256]
    flags += ["--dtype", "float32,int64", "--time", "12s", "--seed", 1]
    checked = set()
    for folder in corpus_folders(138, *flags):
        for case in sorted(folder.iterdir())[:2]:
            exported = opsieve("export", case, "--as", "onnx", "--out", "models")
            if "does not write" in exported.err or "ONNX has no" in exported.err:
                continue  # Only a contrib op expresses it.
            assert exported.code == 0, exported.err
            onnx.checker.check_model(Path(exported.out.strip(), "model.onnx"))
            checked.add(folder.name)
    assert len(checked - {"graph", "shape"}) >= 130


@pytest.mark.parametrize(
    ("op", "dtype", "symptom"),
    [
        ("max_pool1d", "float32", r"\[edge\] value.*\n.*nan"),
        ("logsumexp", "float16", r"inf at opset 18"),
    ],
)
def test_known_bugs_of_onnx_runtime_are_found(op, dtype, symptom):
    flags = ["--op", op, "--dtype", dtype, "--cases", 400, "--jobs", 1, "--max-elements", 2048]
    run = opsieve("check", "--target", "onnxruntime", "--show-known", *flags)
    assert re.search(symptom, run.out), run.out


@pytest.mark.parametrize("bound", ["min", "max"])
def test_a_clamp_on_one_side_keeps_the_other_sides_infinity(bound):
    case = case_file(op="clamp", values=["-inf", 0, "inf"], attrs={bound: 1})
    run = opsieve("replay", case, "--target", "onnxruntime")
    assert (run.code, run.report["skipped"]) == (0, 0), run.out + run.err


def test_the_contrib_ops_and_masks_of_minus_infinity_run():
    ops = "rope,add_rms_norm,layer_norm,scaled_dot_product_attention,varlen_attention"
    flags = ["--op", f"{ops},weight_only_matmul,causal_conv1d,gated_delta_rule", "--cases", 30]
    run = opsieve(
        "check", "--target", "onnxruntime", "--kernel", "contrib", "--max-elements", 1024, *flags
    )
    assert (run.code, len(run.report["kernels"])) == (0, 8), run.out + run.err
    x = {"dtype": "float32", "shape": [1, 1, 2, 1], "values": [1, 2]}
    mask = {"dtype": "float32", "shape": [2, 2], "values": [0, "-inf", 0, 0]}
    inputs = {"query": x, "key": x, "value": x, "attn_mask": mask}
    run = opsieve(
        "replay",
        case_file(op="scaled_dot_product_attention", inputs=inputs),
        "--target",
        "onnxruntime",
    )
    assert (run.code, run.report["cases"]) == (0, 2), run.out


def test_the_suffix_chooses_the_library_or_is_refused():
    shell(sys.executable, "-m", "venv", "--without-pip", "venv")
    check = ["check", "--op", "relu", "--cases", 10, "--target"]
    assert "pip install -U onnxruntime" in opsieve(*check, "onnxruntime@venv/bin/python").err
    (site,) = Path("venv/lib").glob("*/site-packages")
    (site / "onnxruntime").symlink_to(onnxruntime.__path__[0])
    (library,) = site.glob("onnxruntime/capi/libonnxruntime.so*")
    for suffix in ("venv/bin/python", library):
        run = opsieve(*check, f"onnxruntime@{suffix}", env={"OPSIEVE_PYTHON": "false"})
        assert [*run.report["versions"].values()] == [f"onnxruntime {onnxruntime.__version__}"]
    assert "would change nothing" in opsieve(*check, "eigen@venv/bin/python").err


RUNTIME = """
    import onnxruntime

    @opsieve.kernel("*", framework="numpy")
    def run(onnx, inputs):
        outputs = onnxruntime.InferenceSession(onnx).run(None, inputs)
        return [y + 1 for y in outputs] if b"Loop" in onnx and b"Floor" in onnx else outputs
"""


def test_a_python_function_runs_every_form_and_its_export_has_the_form_that_failed():
    flags = ["--op", "floor,ceil", "--cases", 10, "--max-elements", 64]
    (failure,) = opsieve("check", "--target", kernel_file(RUNTIME), *flags).failures
    assert (failure["op"], failure["property"]) == ("floor", "onnx")
    script = Path(opsieve("export", failure["repro"], "--as", "onnx").out.strip(), "run.py")
    assert "WRONG" in shell(sys.executable, "-I", script, check=False)
    assert "Every output is right" in shell(sys.executable, "-I", script, "")


def test_a_runtime_owes_no_op_that_onnx_cannot_express():
    flags = ["--cases", 1, "--max-elements", 16, "--property", "reference", "--fail-on", "memory"]
    run = opsieve("check", "--target", kernel_file(RUNTIME), *flags, "--takes", "not empty")
    assert (run.code, run.report["too_little"]) == (0, []), run.err


def test_an_opset_that_lacks_an_op_is_counted():
    run = opsieve(
        "check", "--target", "onnxruntime", "--op", "erf", "--dtype", "float32", "--cases", 20
    )
    assert "opsets before 9 (declined)" in run.out


def test_a_mean_over_nothing_is_not_written():
    empty = {"dtype": "float32", "shape": [0], "values": []}
    case = case_file(op="l1_loss", inputs={"input": empty, "target": empty})
    assert "mean of nothing" in opsieve("export", case, "--as", "onnx").err


def test_a_count_past_float16_is_not_written_as_an_infinity():
    long = {"dtype": "float16", "shape": [70000], "values": 1}
    case = case_file(op="std", inputs={"input": long})
    assert "overflows its dtype" in opsieve("export", case, "--as", "onnx").err


def test_export_writes_a_backend_test_and_overwrites_none():
    case = case_file(
        op="relu", inputs={"input": {"dtype": "float32", "shape": [2], "values": [-1, 2]}}
    )
    folder = Path(opsieve("export", case, "--as", "onnx", "--opset", 13).out.strip())
    given, expected = (
        numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{name}_0.pb"))
        for name in ("input", "output")
    )
    (got,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"input": given})
    assert got.tolist() == expected.tolist() == [0, 2]
    assert onnx.load(folder / "model.onnx").opset_import[0].version == 13
    assert "is there already" in opsieve("export", case, "--as", "onnx").err
    assert (
        "it needs opset 18"
        in opsieve("export", case_file(op="mish"), "--as", "onnx", "--opset", 9).err
    )


def save_model(path="net.onnx", **options):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "projection"),
        helper.make_node("Relu", ["a"], ["b"], "first"),
        helper.make_node("Relu", ["b"], ["c"], "second"),
        helper.make_node("Hardmax", ["c"], ["y"]),
    ]
    weight = numpy_helper.from_array(np.linspace(-1, 1, 400, dtype="f").reshape(10, 40), "w")
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", s])
        for n, s in (("x", 10), ("y", 40))
    )
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "net", [x], [y], [weight])), path, **options
    )
    return path


WRONG_RELU = """
    @opsieve.kernel("relu", framework="numpy")
    def relu(input):
        return input * (input > 0) + (input.size > 32)
"""


def test_a_model_is_checked_node_by_node():
    run = opsieve("check", "--model", save_model(), "--target", kernel_file(WRONG_RELU))
    (failure,) = run.failures
    assert "first at node 1, first (Relu)" in run.out
    assert json.loads(Path(failure["repro"]).read_text())["inputs"]["input"]["shape"] == [33]
    assert "1 of type Hardmax: opsieve does not know this operator" in run.out
    assert "2 of the model's 4 nodes" in run.out


def test_a_model_of_which_most_nodes_went_untested_is_no_pass():
    source = """
        @opsieve.kernel("matmul", framework="numpy")
        def matmul(input, other):
            return input @ other
    """
    run = opsieve("check", "--model", save_model(), "--target", kernel_file(source))
    assert (run.code, "3 of its 4 selected nodes" in run.err) == (2, True), run.out + run.err


def test_a_models_shapes_seed_a_campaign():
    assert opsieve("fuzz", "--model", save_model(), "--op", "relu", "--time", "0.2s").code == 0
    seeds = [json.loads(path.read_text()) for path in Path("opsieve-out/model").iterdir()]
    assert sorted((seed["op"], seed["inputs"]["input"]["shape"]) for seed in seeds) == [
        ("matmul", [1, 10]),
        ("relu", [1, 40]),
    ]


def test_a_cut_or_oversized_model_is_refused():
    whole = Path(save_model()).read_bytes()
    for length in (0, 100, len(whole) - 6):
        Path("cut.onnx").write_bytes(whole[:length])
        assert "is cut short" in opsieve("check", "--model", "cut.onnx").err
    with Path("cut.onnx").open("wb") as sparse:
        sparse.truncate(1 << 31)
    assert "past the limit of 1 GiB" in opsieve("check", "--model", "cut.onnx").err


def test_external_data_is_read_from_the_models_folder_alone():
    Path("model").mkdir()
    path = save_model("model/net.onnx", save_as_external_data=True, location="weights")
    assert opsieve("check", "--model", path).code == 0
    Path("model/weights").rename("elsewhere")
    Path("model/weights").symlink_to("../elsewhere")
    assert "lies outside the model's folder" in opsieve("check", "--model", path).err
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../elsewhere"
    Path(path).write_bytes(model.SerializeToString())
    assert "lies outside the model's folder" in opsieve("check", "--model", path).err
