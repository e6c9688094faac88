"""The README's snippets, run as it says."""

import re
import shutil
import sys
from pathlib import Path

from harness import OPSIEVE, ROOT, environment, shell

README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def lines_of_code(text):
    return len([line for line in text.splitlines() if line.strip()])


def run(commands):
    assert len(commands.splitlines()) <= 2
    script = commands.replace("./run", str(OPSIEVE))
    return shell("sh", "-c", script, check=False, env=environment())


def test_the_first_screen_finds_its_bug():
    Path("first.py").write_text(blocks("python")[0])
    printed = run(f"PYTHONPATH={ROOT}/build/lib/opsieve/python {sys.executable} first.py 2>&1")
    assert "· gradient ·" in printed
    assert "[wrong] value" in printed


def test_the_cpp_kernel():
    (source,) = blocks("cpp")
    assert lines_of_code(source) <= 10
    assert source == (ROOT / "examples/softmax.cc").read_text()
    shutil.copytree(ROOT / "examples", "examples")
    Path("include").symlink_to(ROOT / "include")
    printed = run(next(block for block in blocks("sh") if "softmax.cc" in block))
    shown = next(block for block in README.split("```") if block.startswith("\nFAIL"))
    assert shown.splitlines()[3] in printed


def test_the_python_kernel():
    _, source = blocks("python")
    assert lines_of_code(source) <= 5
    Path("my_kernels.py").write_text(source)
    assert "FAIL softmax · reference" in run(
        next(block for block in blocks("sh") if "my_kernels.py" in block)
    )
