"""Each guide, followed with an installed opsieve."""

import os
import sys
from pathlib import Path

import pytest

from guides import follow
from harness import LIBRARIES, ROOT, environment, shell


@pytest.mark.parametrize(
    "guide", sorted((ROOT / "docs/guides").iterdir()), ids=lambda path: path.stem
)
def test_a_guide_shows_what_its_commands_print(guide, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", ROOT / "build", "--prefix", prefix)
    installed = {
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{prefix}/lib/opsieve/python:{LIBRARIES}",
    }
    assert follow(guide.read_text(), environment() | installed) >= 3
