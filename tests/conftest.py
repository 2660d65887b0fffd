import itertools

import pytest

from support.command import run_envcheck
from support.tools import tool


@pytest.fixture
def envcheck(tmp_path):
    """Runs the installed command in an empty folder: see `run_envcheck`."""

    def run(*args, **how):
        if how.get("gpu"):
            tool("cc")  # it builds the stand-in libraries
        return run_envcheck(*args, **{"cwd": tmp_path, **how})

    return run


@pytest.fixture
def scenario(tmp_path):
    """Writes a stand-in GPU scenario: a bundled one, with these lines changed."""
    numbers = itertools.count()

    def write(*lines, base="healthy"):
        path = tmp_path / f"scenario-{next(numbers)}"
        path.write_text("\n".join([f"include = {base}", *lines, ""]))
        return path

    return write
