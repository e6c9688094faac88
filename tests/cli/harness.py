"""Runs the built executable as a user would."""

import contextlib
import json
import math
import os
import pty
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPSIEVE = ROOT / "build/bin/opsieve"
PLANTED = ROOT / "build/tests/bugs.so"
# The files of the last release, which tests/CMakeLists.txt takes from the history.
RELEASED = ROOT / "build/tests/released"
REPORTING = ("check", "replay", "shrink", "fuzz", "report")
# Those that the examples test, as scripts/setup.sh installs them.
LIBRARIES = Path(sys.prefix, "libraries")
SHARED = ROOT.parent / "shared"


@dataclass
class Run:
    code: int
    out: str
    err: str
    report: dict

    @property
    def failures(self):
        return self.report["failures"]


def environment(bug=""):
    return os.environ | {"PLANTED_BUG": bug, "OPSIEVE_PYTHON": sys.executable, "GITHUB_ACTIONS": ""}


def opsieve(*arguments, bug="", env=None, verbose=True):
    """Runs in the current directory, which conftest.py makes a fresh one."""
    report = Path("report.json")
    report.unlink(missing_ok=True)
    flags = ["--json", report, *["--verbose"] * verbose] if arguments[0] in REPORTING else []
    command = [OPSIEVE, arguments[0], *flags, *map(str, arguments[1:])]
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment(bug) | (env or {})
    )
    results = json.loads(report.read_text()) if report.exists() else {}
    return Run(done.returncode, done.stdout, done.stderr, results)


def input_size(repro):
    return math.prod(json.loads(Path(repro).read_text())["inputs"]["input"]["shape"])


def kernel_file(source, name="kernels.py"):
    Path(name).write_text("import opsieve\n" + textwrap.dedent(source))
    return name


def case_file(name="case.json", op="relu", shape=(3,), values=1, **rest):
    tensor = {"dtype": "float32", "shape": shape, "values": values}
    Path(name).write_text(json.dumps({"opsieve": 1, "op": op, "inputs": {"input": tensor}} | rest))
    return name


def shell(*command, check=True, **rest):
    """Returns what it printed, which is also shown if it fails."""
    done = subprocess.run(
        list(map(str, command)), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **rest
    )
    assert (done.returncode == 0) == check, done.stdout
    return done.stdout


def plugin(source, *flags, compiler="g++", name="kernels"):
    Path(f"{name}.cc").write_text("#include <opsieve/kernel.h>\n" + textwrap.dedent(source))
    shell(
        compiler,
        "-std=c++20",
        "-shared",
        "-fPIC",
        "-I",
        ROOT / "include",
        *flags,
        f"{name}.cc",
        "-o",
        f"{name}.so",
    )
    return f"./{name}.so"


def on_terminal(*arguments, env=None):
    ours, theirs = pty.openpty()
    command = [OPSIEVE, *map(str, arguments)]
    process = subprocess.Popen(
        command, stdout=theirs, env=environment() | {"TERM": "xterm", "NO_COLOR": ""} | (env or {})
    )
    os.close(theirs)
    text = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            text += chunk
    process.wait()
    return text.decode()


def corpus_folders(least, *flags):
    """Resumes a campaign until that many ops have a corpus, however slow the machine is."""
    until(
        lambda: opsieve("fuzz", *flags) and len(list(Path("opsieve-out/corpus").iterdir())) >= least
    )
    return sorted(Path("opsieve-out/corpus").iterdir())


def until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)
