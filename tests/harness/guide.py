"""Runs the commands of the manual's pages as they are written."""

import os
import re
import shlex
import textwrap

from .chart import DIST
from .cluster import ROOT, tool
from .programs import BIN

FENCE_OR_HEADING = re.compile(r"^ *```(\w+)\n(.*?)^ *```$|^#+ ([^\n]*)", re.DOTALL | re.MULTILINE)


def blocks(page, heading, language="sh"):
    """The code blocks that are directly under that heading of a page in docs/tasks."""
    found, current = [], None
    for kind, code, title in FENCE_OR_HEADING.findall((ROOT / "docs/tasks" / page).read_text()):
        current = title or current
        if (current, kind) == (heading, language):
            found.append(textwrap.dedent(code))
    assert found, f"{page} has no {language} block under {heading!r}"
    return found


class Reader:
    """Follows the manual in a new folder, with the package in dist and no gpuslice on the PATH."""

    def __init__(self, folder, **placeholders):
        self.folder = folder
        self.placeholders = placeholders
        (folder / "dist").symlink_to(DIST)
        (folder / "PATH").write_text(":".join(each for each in os.get_exec_path() if each != str(BIN)))

    def run(self, commands, under=(), **placeholders):
        """Fails at the first command that fails. `under` is a command that runs the shell elsewhere."""
        for name, value in (self.placeholders | placeholders).items():
            commands = re.sub(rf"\b{name}\b", str(value), commands)
        # ./dev has made the package before the tests. The PATH lasts from one block to the next.
        commands = re.sub(r"^\./dev package\b.*\n", "", commands, flags=re.MULTILINE)
        folder = shlex.quote(str(self.folder))
        script = f'cd {folder}; PATH=$(<PATH)\n{commands}\necho "$PATH" >{folder}/PATH'
        result = tool(*under, "bash", "-euo", "pipefail", "-c", script, check=False)
        print(commands, result.stdout, result.stderr, sep="\n")
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def follow(self, page, heading, **options):
        return "".join(self.run(block, **options) for block in blocks(page, heading))
