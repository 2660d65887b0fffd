"""The Python environment to check."""

import sys

from envcheck.model.facts.python import PythonEnv
from envcheck.model.record import Missing


def probe() -> PythonEnv | Missing:
    return PythonEnv(sys.executable, "envcheck")
