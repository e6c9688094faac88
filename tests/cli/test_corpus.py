"""Replays all of corpus/, and holds it against docs/findings.md and the shipped rules."""

import os
import re
import warnings

import pytest

from harness import LIBRARIES, ROOT, opsieve

CORPUS = ROOT / "corpus"
FINDINGS = (ROOT / "docs/findings.md").read_text()
# By folder: its target, and the version that has its bugs.
BUILT_IN = {
    "pytorch": ("torch", "2.14.1"),
    "pytorch-1.12": ("torch", "1.12.1"),
    "pytorch-compile": ("torch:compile", "2.14.1"),
    "libtorch": ("libtorch", "2.14.1"),
    "onednn": ("onednn", "3.13.4"),
    "onnxruntime": ("onnxruntime", "1.32.0"),
    "onnxruntime-1.24": ("onnxruntime", "1.24.2"),
    "ggml": ("ggml", "1.0.0"),
}
# By folder: its file in examples/libraries. No rules are shipped for these.
EXAMPLES = {
    **{
        name: f"{name}_kernels.py"
        for name in ("fla", "flag_gems", "jax", "liger", "mlx", "torchao")
    },
    "openvino": "openvino_runtime.py",
}


def depends_on_the_processor(path):
    (row,) = re.findall(f".*/{path.parent.name}/{path.name}.*", FINDINGS)
    return re.search(r"\*|sse41", row) is not None


def repros(folder):
    # Those that corrupt the worker's heap come last.
    return sorted((CORPUS / folder).glob("*.json"), key=lambda path: ("padding" in path.stem, path))


@pytest.mark.parametrize("folder", BUILT_IN)
def test_each_repro_fails_or_is_said_not_to(folder):
    target, version = BUILT_IN[folder]
    if not target.startswith("torch") and not (ROOT / f"build/lib/opsieve/{target}.so").exists():
        pytest.skip(f"./run install {target} has not been run")
    run = opsieve("replay", *repros(folder), "--target", target)
    installed = run.report["versions"][target]
    failed = {failure["repro"] for failure in run.failures}
    for path in (path for path in repros(folder) if str(path) not in failed):
        assert depends_on_the_processor(path) or version not in installed, path
        cause = "on this processor" if version in installed else f"on {installed}"
        warnings.warn(f"{folder}/{path.name} passes {cause}", stacklevel=1)
    if version in installed:
        flags = ["--target", target, "--known", CORPUS / "known.toml"]
        covered = opsieve("replay", *repros(folder), *flags)
        assert covered.code == 0, covered.out


@pytest.mark.parametrize("folder", EXAMPLES)
def test_each_example_file_shows_its_librarys_bugs(folder, monkeypatch):
    # FlagGems needs an older Triton than the others.
    paths = [LIBRARIES / "old", LIBRARIES] if folder == "flag_gems" else [LIBRARIES]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, paths)))
    monkeypatch.setenv("GEMS_VENDOR", "nvidia")
    flags = ["--interpret-triton"] if folder in ("fla", "flag_gems", "liger") else []
    target = ROOT / "examples/libraries" / EXAMPLES[folder]
    run = opsieve("replay", *repros(folder), "--target", target, *flags)
    failed = {failure["repro"] for failure in run.failures}
    for path in repros(folder):
        assert str(path) in failed or depends_on_the_processor(path), f"{path}\n{run.out}"


@pytest.mark.parametrize("folder", ["pytorch-1.12", "onnxruntime-1.24"])
def test_the_current_release_passes_an_old_ones_repros(folder):
    run = opsieve("replay", *repros(folder), "--target", BUILT_IN[folder][0])
    assert run.code == 0, run.out


def test_eigen_passes_the_corpus_as_far_as_it_has_the_ops():
    run = opsieve(
        "replay", *(path for folder in BUILT_IN for path in repros(folder)), "--target", "eigen"
    )
    assert (run.code, run.failures) == (2, []), run.out
    assert run.report["cases"] >= 60


def test_eigen_passes_the_seeds():
    run = opsieve("replay", CORPUS / "seeds", "--property", "reference")
    assert (run.code, run.report["cases"]) == (0, len(repros("seeds"))), run.out


def test_every_repro_has_its_row():
    listed = re.findall(r"\(\.\./corpus/(.*?)\)", FINDINGS)
    files = [f"{folder}/{path.name}" for folder in BUILT_IN | EXAMPLES for path in repros(folder)]
    assert sorted(listed) == sorted(files)


def test_the_counts_are_those_of_the_rows():
    severities = re.findall(r"^\| `(\w+)` \|", FINDINGS, re.MULTILINE)
    assert severities == sorted(severities, key=["memory", "wrong", "edge", "precision"].index)
    assert f"found {len(severities)} bugs" in FINDINGS
    assert f"[{len(severities)} bugs]" in (ROOT / "README.md").read_text()
