"""A report for a mailing list: about 60 lines of 72 columns, with what was skipped or ignored."""

import textwrap
from collections.abc import Iterator, Sequence

from envcheck.model.findings import Finding, Fix
from envcheck.model.report import Report
from envcheck.model.words import listed
from envcheck.render.continuation import continued
from envcheck.render.groups import heading, sentence
from envcheck.render.safe import printable
from envcheck.render.wording import measured, notes, noteworthy, title

WIDTH = 72
LINES = 64
_NAME_WIDTH = 18
# A value past this is a search path or a list of flags, whose start says enough.
_LONGEST_VALUE = 3 * (WIDTH - _NAME_WIDTH) - 20


def render(report: Report, environment: Sequence[tuple[str, str]], *, verbose: bool) -> str:
    """Unless `verbose`, sheds evidence, and then all fixes but the first, to stay near LINES."""
    levels = [(None, None)] if verbose else [(6, None), (3, None), (3, 1), (1, 1)]
    for most_evidence, most_fixes in levels:
        sections = [
            [
                *_wrap(title(report)),
                *_wrap(" ".join([f"Version {report.envcheck}.", *notes(report)])),
            ],
            *_problems(noteworthy(report, most_evidence), most_fixes),
            list(_environment(environment, verbose)),
            list(_rest(report)),
        ]
        text = "\n\n".join("\n".join(section) for section in sections if section) + "\n"
        if text.count("\n") <= LINES:
            break
    return text


def _wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_on_hyphens=False,
    )


def _problems(findings: list[Finding], most_fixes: int | None) -> Iterator[list[str]]:
    alike: dict[tuple[str, str, str | None], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.status, finding.check, finding.cause), []).append(finding)
    explained: list[list[Fix]] = []
    for first, *others in alike.values():
        label = f"{first.status.upper()} {first.cause}" if first.cause else "NOTE"
        lines = _wrap(f"{label}: {sentence(first)}", rest="  ")
        for evidence in first.evidence:
            lines += _wrap(evidence, "  | ", "  |   ")
        also = (other.subject if other.area == "gpu" else sentence(other) for other in others)
        lines += _wrap(listed(filter(None, also), most=7), "  Also: ", "    ")
        if first.fix in explained:
            lines.append("  Fix: as above.")
        elif first.fix and (most_fixes is None or len(explained) < most_fixes):
            explained.append(first.fix)
            for step, fix in enumerate(first.fix):
                lines += _wrap(fix.text, "  " if step else "  Fix: ", "  ")
                lines += continued(printable(fix.command), WIDTH) if fix.command else []
        yield lines


def _environment(rows: Sequence[tuple[str, str]], verbose: bool) -> Iterator[str]:
    for name, value in rows:
        if len(value) > _LONGEST_VALUE and not verbose:
            value = value[:_LONGEST_VALUE] + "..."
        yield from _wrap(f"{name:<{_NAME_WIDTH - 1}} {value}", rest=" " * _NAME_WIDTH)


def _rest(report: Report) -> Iterator[str]:
    findings = report.findings
    if passed := dict.fromkeys(heading(f) for f in findings if f.status == "pass"):
        troubled = {heading(finding) for finding in findings if finding.is_problem}
        yield from _wrap(", ".join(h for h in passed if h not in troubled), "Passed: ", "  ")
    yield from _wrap(measured(report), "Measured: ", "  ")
    ignored = dict.fromkeys(finding.ignored for finding in findings if finding.ignored)
    yield from _wrap(", ".join(ignored), "Ignored: ", "  ")
    reasons: dict[str, dict[str, None]] = {}
    for finding in findings:
        if finding.status == "skip" and not finding.ignored:
            reason = f"until {finding.blocked_by} passes" if finding.blocked_by else finding.summary
            reasons.setdefault(reason, {})[finding.check] = None
    for reason, checks in reasons.items():
        yield from _wrap(f"{listed(checks, most=3)}: {reason}", "Skipped ", "  ")
