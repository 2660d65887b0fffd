"""The screen of `fleet`: the sound nodes in one line, then each cause with its nodes."""

from envcheck.model.findings import Finding
from envcheck.model.report import Report
from envcheck.model.words import counted
from envcheck.render.groups import sentence, tally
from envcheck.render.nodesets import fold
from envcheck.render.text import EVIDENCE_SHOWN, MARKS, STYLES, Line, details


def screen(report: Report, *, verbose: bool = False) -> list[Line]:
    verdicts = [finding for finding in report.findings if finding.check == "fleet.nodes"]
    others = [finding for finding in report.findings if finding.check != "fleet.nodes"]
    lines = []
    for finding in [*verdicts, *(f for f in others if verbose or f.is_problem or f.headline)]:
        style = STYLES[finding.status]
        check = f"{finding.check}: " if verbose else ""
        cause = f" [{finding.cause}]" if finding.cause else ""
        text = f"{fold(finding.nodes or ())}: {check}{sentence(finding)}{cause}"
        mark = f"{MARKS[finding.status]} "
        lines.append(Line(mark, text, f"bold {style}", "" if finding.status == "pass" else style))
        lines += details(finding, "    ", None if verbose else EVIDENCE_SHOWN)
    sound = _count([finding for finding in verdicts if finding.status == "pass"])
    closing = f"{sound} of {counted(_count(report.findings), 'node')} ok. {tally(report)}."
    return [*lines, Line("", ""), Line("", closing, style="bold")]


def _count(findings: list[Finding]) -> int:
    return len({name for finding in findings for name in finding.nodes or ()})
