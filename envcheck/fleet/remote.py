"""The command that runs on a node, and how long it may take."""

import os
import sys

from envcheck.model.options import Options

# The fields of Options that `check` has a flag for.
FORWARDED = (
    *("profile", "arch", "quick", "only", "skip", "nvcc", "cxx", "cxxflags", "openfst", "kaldi"),
    *("recipe", "python", "require", "ignore", "strict", "timeout"),
)
START_UP_SECONDS = 10


def this_installation() -> list[str]:
    if os.path.basename(sys.argv[0]) == "envcheck":
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-m", "envcheck"]


def check_arguments(options: Options) -> list[str]:
    arguments, defaults = ["check", "--format=json"], Options()
    for name in FORWARDED:
        value = getattr(options, name)
        if value is True:
            arguments.append(f"--{name}")
        elif value != getattr(defaults, name):
            # Joined by `=`, a value such as -O2 cannot be taken for a flag.
            arguments += (f"--{name}={v}" for v in (value if isinstance(value, list) else [value]))
    return arguments


def node_deadline(options: Options) -> float:
    """Long enough for each probe in the longest chain to run out of time, and be reported."""
    if options.quick:
        return 3 * options.deadline() + START_UP_SECONDS
    # Compilers and the benchmark get longer than the driver unless --timeout says otherwise.
    return 6 * options.deadline(90) + START_UP_SECONDS
