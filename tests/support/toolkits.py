"""Real toolkits, and copies of them with one part changed."""

import subprocess
from functools import cache
from pathlib import Path

from support.tools import lacking, script, tool


@cache
def cuda_13():
    """The root of the CUDA 13 toolkit whose nvcc is on PATH."""
    plan = subprocess.run([tool("nvcc"), "--dryrun", "-c", "x.cu"], capture_output=True, text=True)
    if "__CUDACC_VER_MAJOR__=13" not in plan.stderr:
        lacking("the nvcc on PATH is not from CUDA 13")
    return Path(plan.stderr.split("_HERE_=")[1].splitlines()[0]).resolve().parent


def linked_copy(root):
    """A toolkit of links to CUDA 13's files, so that single ones can be replaced or removed."""
    subprocess.run(["cp", "-as", cuda_13(), root], check=True)
    return root


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.unlink()
    path.write_text(text.replace(old, new))


def posing_as_gcc(path, major):
    """The real g++, claiming another version."""
    return script(path, f'exec {tool("g++")} -w -U__GNUC__ -D__GNUC__={major} "$@"')
