"""Runs the probes that a command's checks need, then the checks, then advice."""

from envcheck.engine.gather import gather
from envcheck.engine.judge import judge
from envcheck.engine.selection import validate
from envcheck.model.options import Options
from envcheck.model.report import Report
from envcheck.probes.session import Progress, no_progress

__all__ = ["gather", "judge", "run", "validate"]


def run(options: Options, progress: Progress = no_progress) -> Report:
    validate(options)
    return judge(gather(options, progress), options)
