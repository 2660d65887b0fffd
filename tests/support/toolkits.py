"""Real toolkits, and copies of them with one part changed."""

import os
import shutil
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
    return shutil.copytree(cuda_13(), root, symlinks=True, copy_function=os.symlink)


def remove(root, name):
    """Removes a file from a linked copy, and never from the real toolkit behind it."""
    paths = {path.parent.resolve() / path.name for path in root.rglob(name)}
    assert paths
    for path in paths:
        assert path.is_relative_to(root.resolve())
        path.unlink()


def edit(root, name, old, new):
    text = (root / name).read_text()
    assert old in text
    remove(root, name)
    (root / name).write_text(text.replace(old, new))


def posing_as_gcc(path, major):
    """The real g++, claiming another version."""
    return script(path, f'exec {tool("g++")} -w -U__GNUC__ -D__GNUC__={major} "$@"')
