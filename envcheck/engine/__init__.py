"""Runs the probes that a command's checks need, then the checks, then advice."""

from envcheck.engine.gather import gather
from envcheck.engine.judge import judge
from envcheck.engine.reports import redact, replay, run
from envcheck.engine.selection import validate

__all__ = ["gather", "judge", "redact", "replay", "run", "validate"]
