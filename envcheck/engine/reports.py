"""The three ways to a report on a machine: as it is, redacted for sharing, or from stored facts."""

from typing import Any

from msgspec.structs import replace

from envcheck.checks.registry import AREAS
from envcheck.engine.gather import gather
from envcheck.engine.judge import judge
from envcheck.engine.selection import validate
from envcheck.model.errors import UsageError
from envcheck.model.options import Options
from envcheck.model.report import Report
from envcheck.probes.session import Progress, no_progress

# The options that bear on judging alone, and so may differ in a replay.
REJUDGING = ("require", "ignore", "strict", "only", "skip", "profile")


def run(options: Options, progress: Progress = no_progress) -> Report:
    validate(options)
    options = _keeping_requirements(options)
    return judge(gather(_sparing_probes(options), progress), options)


def redact(report: Report) -> Report:
    """Judges the redacted facts anew, so that evidence and fixes are worded from them."""
    from envcheck.model.redaction import Redactor
    from envcheck.probes.identity import identify

    redactor = Redactor(identify(), report.facts, report.options)
    shared = judge(redactor.facts, redactor.options)
    if _verdicts(shared) != _verdicts(report):
        # Private text was also something that a check reads. The machine's verdict stands.
        findings = [redactor.finding(finding) for finding in report.findings]
        shared = replace(shared, status=report.status, findings=findings)
    return replace(shared, redacted=redactor.hidden)


def replay(stored: Report, changes: dict[str, Any]) -> Report:
    """Judges stored facts by today's rules, with `changes` to the stored options."""
    if stored.options.command not in AREAS:
        raise UsageError(
            f"this is the output of `envcheck {stored.options.command}`, "
            "which holds no machine's facts to judge"
        )
    options = replace(stored.options, **changes)
    validate(options)
    report = judge(stored.facts, _keeping_requirements(options))
    return replace(report, redacted=stored.redacted, staged=stored.staged)


def _verdicts(report: Report) -> list[tuple[str, str, str | None]]:
    return [(finding.check, finding.status, finding.cause) for finding in report.findings]


def _keeping_requirements(options: Options) -> Options:
    """--only never drops a stated requirement, which would then pass unchecked."""
    if options.require and options.only and "require" not in options.only:
        return replace(options, only=[*options.only, "require"])
    return options


def _sparing_probes(options: Options) -> Options:
    """Only a requirement on the toolkit or the speed has them probed, and never in `health`."""
    if not options.require:
        return options
    from envcheck.knowledge.requirements import BEYOND_HEALTH, parse_requirement

    stated = {parse_requirement(spec).key for spec in options.require}
    idle = (key for key in BEYOND_HEALTH if key not in stated or options.command == "health")
    return replace(options, skip=[*options.skip, *(f"require.{key}" for key in idle)])
