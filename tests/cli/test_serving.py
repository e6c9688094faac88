"""The ops of today's language models: planted bugs, right twins, conventions and refusals."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

from harness import ROOT, case_file, kernel_file, opsieve, plugin, shell

PLANTED = ROOT / "tests/planted/serving.py"
SPEC = importlib.util.spec_from_file_location("serving", PLANTED)
serving = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(serving)
QUICK = ["--jobs", 1, "--max-elements", 4096]


def tensor(shape, values=1, dtype="float32"):
    return {"dtype": dtype, "shape": shape, "values": values}


def evaluate(op, attrs=None, **inputs):
    run = opsieve("eval", case_file(op=op, inputs=inputs, attrs=attrs or {}))
    return json.loads(run.out) if run.code == 0 else run.err


def test_the_right_twins_pass():
    run = opsieve("check", "--target", PLANTED, "--kernel", "right", "--cases", 40, *QUICK)
    assert run.code == 0, run.out
    assert len(run.report["kernels"]) == len({op for op, _ in serving.BUGS.values()})


def test_each_convention_is_named_and_still_fails():
    named = {name: text for name, (_, text) in serving.BUGS.items() if text}
    flags = [f"--kernel={name}" for name in named]
    flags += ["--property", "reference", "--dtype", "float32,float4_e2m1fn_x2,uint8"]
    run = opsieve("check", "--target", PLANTED, *flags, "--cases", 120, *QUICK)
    assert run.code == 1
    for name, text in named.items():
        messages = [each["message"] for each in run.failures if each["name"] == name]
        assert any(re.search(f"passes if .*{re.escape(text)}", each) for each in messages), name


@pytest.mark.parametrize(
    ("name", "property_name"),
    [
        ("paged_attention.reads_whole_block", "isolation"),
        ("varlen_attention.reads_next_sequence", "isolation"),
        ("write_kv_cache.padding_wraps", "isolation"),
        ("causal_conv1d.short_chunk_loses_state", "split"),
        ("varlen_attention.base_2", "split"),
    ],
)
def test_a_property_finds_its_kind_of_bug_by_itself(name, property_name):
    flags = ["--target", PLANTED, "--property", property_name, *QUICK]
    run = opsieve("check", "--kernel", name, "--first", *flags)
    assert [each["property"] for each in run.failures] == [property_name], run.out


def test_the_example_plug_in_is_short_and_its_bug_is_found():
    source = ROOT / "examples/paged_attention.cc"
    assert len(source.read_text().splitlines()) <= 15
    shell(
        "g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", "k.so"
    )
    run = opsieve("check", "--target", "./k.so", "--cases", 200, "--first", *QUICK)
    assert "nan" in run.failures[0]["message"]


PAGED = {
    "query": tensor([1, 1, 2]),
    "key_cache": tensor([2, 2, 1, 2]),
    "value_cache": tensor([2, 2, 1, 2]),
    "seq_lens": tensor([1], 3, "int32"),
}


def test_bad_input_is_refused_with_the_op_the_rule_and_the_shapes():
    offsets = tensor([3], [0, 5, 4], "int32")
    assert evaluate(
        "grouped_matmul", input=tensor([4, 2]), weight=tensor([2, 3, 2]), offsets=offsets
    ).endswith(
        "grouped_matmul: inputs.offsets: must rise from 0 to 4, but falls from 5 to 4; "
        "it is int32[3], with input float32[4,2], weight float32[2,3,2]\n"
    )
    refusal = evaluate("paged_attention", **PAGED, block_table=tensor([1, 2], [0, 2], "int32"))
    assert (
        "block_table: gives sequence 0 the block 2, but the cache has 2; it is int32[1,2]"
        in refusal
    )
    refusal = evaluate("gguf_dequantize", {"format": "Q4_0"}, blocks=tensor([1, 17], 0, "uint8"))
    assert "a block of Q4_0 has 32 weights in 18 bytes; it is uint8[1,17]" in refusal
    packed = tensor([3, 5], 0, "uint8")
    refusal = evaluate(
        "weight_only_matmul", input=tensor([1, 8]), packed=packed, scales=tensor([3, 1])
    )
    assert "inputs.packed: must have shape [3,4], to hold a code for each weight" in refusal


def test_an_unused_entry_of_the_table_may_hold_anything():
    answer = evaluate("paged_attention", **PAGED, block_table=tensor([1, 3], [1, 0, -7], "int32"))
    assert answer["outputs"][0]["values"] == pytest.approx([1, 1])


def test_a_code_is_exact_unless_rounding_could_tip_it():
    values = [254, 2, 5, 2.5]
    codes, scale = evaluate("quantize", {"dtype": "int8"}, input=tensor([1, 4], values))["outputs"]
    assert (codes["values"], codes["budget"], scale["values"]) == (
        [127, 1, 2, 1],
        [0, 0, 1, 0],
        [2],
    )


def test_an_op_that_only_updates_has_no_output():
    inputs = {name: tensor([1, 1, 1], 5) for name in ("key", "value")}
    inputs |= {name: tensor([1, 2, 1, 1], 0) for name in ("key_cache", "value_cache")}
    answer = evaluate("write_kv_cache", **inputs, slot_mapping=tensor([1], 1, "int64"))
    assert (answer["outputs"], answer["updated"]["key_cache"]["values"]) == ([], [0, 5])


NARROW_SUMS = """
    import numpy as np, os

    @opsieve.kernel("scaled_matmul", framework="numpy", dtypes=["float8_e4m3fn", "float32"],
                    accuracy=os.environ["ACCURACY"])
    def truncating(a, b, scale_a, scale_b, dtype):
        terms = a.astype(float)[:, None] * b.astype(float)[:, ::STEP]
        total = np.zeros(terms.shape[:2])
        for first in range(0, terms.shape[2], 32):
            both = np.dstack([total, terms[..., first : first + 32]])
            unit = 2.0 ** (np.frexp(np.abs(both).max(2, keepdims=True))[1] - 14)
            total = (np.trunc(both / unit) * unit).sum(2)
        return (total * scale_a * scale_b).astype(dtype)
"""


@pytest.mark.parametrize(
    ("accuracy", "step", "code"),
    [("strict", 1, 1), ("float8_sums(14)", 1, 0), ("float8_sums(14)", -1, 1)],
)
def test_narrow_float8_sums_have_to_be_declared_and_hide_no_gross_fault(accuracy, step, code):
    target = kernel_file(NARROW_SUMS.replace("STEP", str(step)))
    run = opsieve(
        "check", "--target", target, "--cases", 200, "--first", *QUICK, env={"ACCURACY": accuracy}
    )
    assert run.code == code, run.out + run.err


def test_quantised_activations_have_to_be_declared():
    Path("kernels.py").write_text(
        PLANTED.read_text().replace("quantizes(input, int8, 32)", "strict")
    )
    flags = ["--op", "gguf_matmul", "--kernel", "right", "--first", *QUICK]
    assert opsieve("check", "--target", "kernels.py", *flags).code == 1


def test_a_kernel_gets_the_kinds_of_codes_that_it_names():
    target = plugin("""
        OPSIEVE_KERNEL(quantize, .dtypes = {kFloat16, kFloat8E5M2})(opsieve::Call& call) {
          return call.Unsupported(std::string(call.Text("dtype")));
        }
    """)
    run = opsieve("check", "--target", target, "--cases", 50, *QUICK)
    assert '100% of cases declined: "float8_e5m2"' in run.out


def test_a_scan_at_a_fixed_point_may_repeat_its_rounding_error():
    source = """
        import numpy as np

        @opsieve.kernel("gated_delta_rule", framework="numpy")
        def stepwise(query, key, value, gate, beta, state):
            output = np.empty_like(value)
            for t in range(query.shape[1]):
                state = state * np.exp(gate[:, t].astype("d")).astype("f")[..., None, None]
                step = (value[:, t] - (key[:, t, :, :, None] * state).sum(-2)) * beta[:, t, :, None]
                state = state + key[:, t, :, :, None] * step[:, :, None, :]
                output[:, t] = (query[:, t, :, :, None] * state).sum(-2) * np.float32(0.5**0.5)
            return output, state
    """
    steps = {
        "query": [-1.8298899, -0.90392965],
        "key": [-0.81647307, 0.5773835],
        "value": [-1.7780638, -0.5392972],
        "gate": [-0.018789798],
        "beta": [0.9764831],
    }
    inputs = {
        name: {
            "dtype": "float32",
            "shape": [1, 3000, 1, 2][: 2 + len(run)],
            "values": {"repeat": run},
        }
        for name, run in steps.items()
    }
    start = [-2.346381, 1.1100625, 1.1911395, -2.2368913]
    inputs["state"] = {"dtype": "float32", "shape": [1, 1, 2, 2], "values": start}
    case = case_file(op="gated_delta_rule", inputs=inputs)
    run = opsieve("replay", case, "--target", kernel_file(source), "--property", "reference")
    assert run.code == 0, run.out
