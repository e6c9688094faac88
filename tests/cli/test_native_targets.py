"""The optional targets, which ./run-tests installs where it can."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import OPSIEVE, ROOT, case_file, opsieve, shell


def needs(name):
    built = (ROOT / f"build/lib/opsieve/{name}.so").exists()
    return pytest.mark.skipif(not built, reason=f"./run install {name} has not been run")


def test_a_target_that_is_not_installed_says_how_to_get_it(tmp_path):
    (tmp_path / "build/bin").mkdir(parents=True)
    command = [shutil.copy(OPSIEVE, tmp_path / "build/bin"), "check", "--target", "onednn:avx2"]
    installed = subprocess.run(command, capture_output=True, text=True)
    assert installed.returncode == 2
    assert "-DOPSIEVE_ONEDNN=" in installed.stderr
    assert "./run" not in installed.stderr
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    in_a_checkout = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert "Run: ./run install onednn" in in_a_checkout.stderr


def test_an_unknown_instruction_set_suggests_the_nearest():
    assert 'did you mean "onednn:avx2"' in opsieve("check", "--target", "onednn:avx22").err


def test_python_passes_the_cases_that_libtorch_fails():
    assert opsieve("replay", ROOT / "corpus/libtorch", "--target", "torch").code == 0


@needs("libtorch")
def test_libtorch_agrees_with_python():
    ops = "gelu,softmax,layer_norm,huber_loss,avg_pool2d,gather"
    flags = ["--op", ops, "--dtype", "float64", "--cases", 50, "--property", "parity"]
    run = opsieve("check", "--target", "torch", "--target", "libtorch", *flags)
    assert run.code == 0, run.out
    assert run.out.count(" same in ") == 6


@needs("onednn")
@pytest.mark.parametrize("target", ["onednn", "onednn:sse41"])
def test_onednn_passes_what_it_gets_right_and_fails_its_rms_norm_gradient(target):
    flags = ["--op", "tanh,hardsigmoid,hardswish", "--dtype", "float32", "--cases", 300]
    run = opsieve("check", "--target", target, *flags)
    assert run.code == 0, run.out
    wrong = sorted((ROOT / "corpus/onednn").glob("rms*gradient*.json"))
    assert opsieve("replay", *wrong, "--target", target).code == 1


@needs("onednn")
def test_a_nearest_pixel_may_come_from_a_rounded_product():
    inputs = {"input": {"dtype": "float32", "shape": [1, 1, 1634], "values": list(range(1634))}}
    attrs = {"size": [24117], "mode": "nearest-exact"}
    run = opsieve(
        "replay", case_file(op="interpolate", attrs=attrs, inputs=inputs), "--target", "onednn"
    )
    assert run.code == 0, run.out


@needs("ggml")
def test_ggml_passes_its_language_model_kernels_and_overruns_in_a_pool_of_a_view():
    ops = "gguf_*,rope_from_positions,*_attention,rms_norm,grouped_matmul,selective_scan"
    flags = ["--target", "ggml", "--cases", 40, "--max-elements", 16384]
    run = opsieve("check", *flags, "--op", ops)
    assert run.code == 0, run.out + run.err
    assert all(kernel["cases"] >= 20 for kernel in run.report["kernels"])
    run = opsieve("check", *flags, "--op", "avg_pool2d", "--show-known")
    assert run.failures[0]["severity"] == "memory"
    assert (
        opsieve("check", *flags, "--op", "avg_pool2d", "--show-known", "--takes", "contiguous").code
        == 0
    )


def build_program(repro, library):
    source = opsieve("export", repro, "--as", library).out
    Path("bug.cc").write_text(source)
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    prefix = re.search(rf"OPSIEVE_{library.upper()}:PATH=(.*)", cache)[1]
    shell(
        "sh", "-c", source.splitlines()[1].removeprefix("//"), env=os.environ | {"PREFIX": prefix}
    )


@pytest.mark.parametrize(
    ("library", "name"),
    [
        pytest.param("ggml", "nearest-pixel", marks=needs("ggml")),
        pytest.param("onednn", "rms-norm-gradient", marks=needs("onednn")),
        pytest.param("libtorch", "lp-pool-infinite-norm", marks=needs("libtorch")),
    ],
)
def test_an_exported_program_shows_the_bug_with_the_library_alone(library, name):
    build_program(ROOT / f"corpus/{library}/{name}.json", library)
    assert "is WRONG" in shell("./a.out", check=False)
    assert "is no repro of" in opsieve("export", case_file(), "--as", library).err


@needs("ggml")
def test_an_exported_program_that_runs_no_kernel_does_not_pass():
    repro = json.loads((ROOT / "corpus/ggml/nearest-pixel.json").read_text())
    repro["failure"]["kernel"] = "renamed"
    Path("repro.json").write_text(json.dumps(repro))
    build_program("repro.json", "ggml")
    assert "Nothing was tested" in shell("./a.out", check=False)
