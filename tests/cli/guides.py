"""Follows a page of the manual as a reader does, in the current directory."""

import re
import subprocess
from pathlib import Path


def edit(diff):
    """Applies it to the one file that has its old lines."""
    old, new = (
        "".join(f"{line}\n" for line in re.findall(rf"^\{sign}(.*)", diff, re.M)) for sign in "-+"
    )
    sources = [path for path in Path().iterdir() if path.suffix in (".py", ".cc")]
    (path,) = (path for path in sources if old in path.read_text())
    path.write_text(path.read_text().replace(old, new))


def follow(page, environment):
    """A block that starts with a file's name is that file. Text is what the last command printed,
    with ... for whatever is left out. Returns how many such lines there were."""
    printed, shown = "", 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "sh":
            printed = subprocess.run(
                ["sh", "-c", block],
                env=environment,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ).stdout
        elif language == "text":
            for line in block.splitlines():
                assert re.search(".*".join(map(re.escape, line.strip().split("..."))), printed), (
                    f"{line}\n{printed}"
                )
                shown += 1
        elif language == "diff":
            edit(block)
        else:
            Path(re.match(r"(?:#|//) (\S+)\n", block)[1]).write_text(block)
    return shown
