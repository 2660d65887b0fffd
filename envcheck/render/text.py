"""The screen: one line an area where all is well, and the fix where it is not."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envcheck.model.findings import Bar, Finding, Fix, Status
from envcheck.model.report import Report
from envcheck.render.groups import by_heading, heading, sentence, tally, worst_first
from envcheck.render.safe import printable

MARKS: dict[Status, str] = {"pass": "✓", "warn": "!", "fail": "✗", "skip": "-"}
STYLES: dict[Status, str] = {"pass": "green", "warn": "yellow", "fail": "red", "skip": "dim"}
BAR_WIDTH = 30
EVIDENCE_SHOWN = 6


class Line(NamedTuple):
    """`lead` is the left column. Only prose is wrapped, so that commands can be pasted."""

    lead: str
    text: str
    lead_style: str = ""
    style: str = ""
    prose: bool = True


def plain(lines: Sequence[Line]) -> str:
    return "".join(printable(line.lead + line.text).rstrip() + "\n" for line in lines)


def screen(report: Report, *, verbose: bool = False) -> list[Line]:
    groups = by_heading(report.findings)
    width = max([9, *map(len, groups)]) + 4
    of_machine = report.options.command in ("check", "bench", "report")
    lines = []
    if report.staged:
        lines += [Line("", "A staged example: these facts describe no real machine."), Line("", "")]
    for title, findings in groups.items():
        shown = _on_screen(findings, of_machine)
        status = worst_first(shown)[0].status
        indent = " " * width
        body = _every_check(findings, indent) if verbose else _summary(shown, status, indent)
        first, *rest = *body, *_chart([bar for each in findings for bar in each.bars], indent)
        lead = f"{MARKS[status]} {title}".ljust(width)
        lines += [first._replace(lead=lead, lead_style=f"bold {STYLES[status]}"), *rest]
    return [*lines, Line("", ""), *_closing(report)]


def _every_check(findings: list[Finding], indent: str) -> Iterator[Line]:
    for finding in findings:
        text = f"{MARKS[finding.status]} {finding.check}: {_sentence(finding)}"
        yield Line(indent, text, style=STYLES[finding.status])
        yield from details(finding, indent + "  ", most=None)


def _summary(shown: list[Finding], status: Status, indent: str) -> Iterator[Line]:
    explained: list[list[Fix]] = []
    for finding in shown:
        text = _sentence(finding)
        if finding.blocked_by:
            text = f"not checked until {finding.blocked_by} passes"
        elif finding.status == "skip" != status and not finding.ignored:
            text = f"skipped: {text}"  # or the heading's mark would seem to cover it
        yield Line(indent, text, style="" if finding.status == "pass" else STYLES[finding.status])
        # A log's lines are shown whole, even where no cause explains them.
        if finding.is_problem or finding.area == "log":
            told = replace(finding, fix=[]) if finding.fix in explained else finding
            yield from details(told, indent, None if finding.area == "log" else EVIDENCE_SHOWN)
            explained.append(finding.fix)


def _on_screen(findings: list[Finding], of_machine: bool) -> list[Finding]:
    # A blocked check or a skip with a fix is told elsewhere: at its blocker, or in the last lines.
    shown = [f for f in findings if f.is_problem or (f.headline and not f.blocked_by and not f.fix)]
    if of_machine and any(finding.is_problem for finding in shown):
        # Next to a cross, a pass would read as the fault. The line that names a GPU stays.
        shown = [f for f in shown if f.status != "pass" or f.subject == heading(f)]
    said_once = {(f.subject, f.summary, f.cause): f for f in shown}
    return list(said_once.values()) or worst_first(findings)[:1]


def _sentence(finding: Finding) -> str:
    text = finding.summary if finding.subject == heading(finding) else sentence(finding)
    return f"{text} [{finding.cause}]" if finding.cause else text


def details(finding: Finding, indent: str, most: int | None) -> Iterator[Line]:
    for evidence in finding.evidence[:most]:
        yield Line(indent + "  ", evidence, style="dim")
    if most is not None and len(finding.evidence) > most:
        yield Line(
            indent + "  ", f"({len(finding.evidence) - most} more with --verbose)", style="dim"
        )
    if finding.is_problem:
        yield from _steps(finding.fix, indent, "Fix: ")


def _steps(fixes: Sequence[Fix], indent: str, label: str) -> Iterator[Line]:
    for number, fix in enumerate(fixes):
        yield Line(indent + (" " * len(label) if number else label), fix.text, "bold")
        if fix.command:
            yield Line(indent + " " * (len(label) + 2), fix.command, style="cyan", prose=False)


def _chart(bars: list[Bar], indent: str) -> Iterator[Line]:
    rows = {bar.label: bar for bar in bars if bar.value > 0}.values()
    for bar in rows:
        length = max(1, round(BAR_WIDTH * bar.value / max(row.value for row in rows)))
        label = bar.label.ljust(max(len(row.label) for row in rows))
        text = f"{label} {'█' * length:<{BAR_WIDTH}} {bar.value:>7,.0f} {bar.unit}"
        yield Line(indent, text, prose=False)


def _closing(report: Report) -> Iterator[Line]:
    problems = [finding for finding in worst_first(report.findings) if finding.is_problem]
    verdict = f"{tally(report)}."
    if report.exit_code and report.status != "fail":
        verdict += " No speed was measured."
    if len({heading(finding) for finding in problems}) > 1:
        verdict += f" Start with {heading(problems[0])}."
    if problems and report.options.command in ("check", "bench"):
        verdict += " For a bug report: envcheck report"
    yield Line("", verdict, style="bold")
    # A skip that has a fix is something the user can still have checked.
    pending = {f.summary: f for f in report.findings if f.status == "skip" and f.fix}
    for summary, finding in pending.items():
        yield Line("", f"{heading(finding)}: {summary}.")
        yield from _steps(finding.fix, "", "")
