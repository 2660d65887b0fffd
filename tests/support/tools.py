"""The real tools and packages that tests run on."""

import os
import shutil
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
REPOSITORY = TESTS.parent


def lacking(reason):
    """Skips the test, but fails it where ENVCHECK_REQUIRE_TOOLS is set, as in CI."""
    if os.environ.get("ENVCHECK_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name):
    """The path of a program that the test needs."""
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    return path or lacking(f"{name} is not installed")


def subject(name):
    """The prefix of one of the packages that .ci/subjects installs."""
    folder = os.environ.get("ENVCHECK_SUBJECTS")
    if not folder or not Path(folder, name, ".complete").exists():
        lacking(f"{name} is not installed: see ENVCHECK_SUBJECTS in CONTRIBUTING.md")
    return Path(folder, name)


def system_openfst():
    """The prefix of the distribution's OpenFst."""
    if not Path("/usr/include/fst/fst.h").exists():
        lacking("libfst-dev is not installed")
    return Path("/usr")


def need_root():
    if os.geteuid() != 0:
        lacking("needs root")


def script(path, body):
    """Writes a shell script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
