"""How findings are gathered under headings, and the verdict in a sentence."""

from collections.abc import Sequence

from envcheck.model.findings import Finding, Status
from envcheck.model.report import Report
from envcheck.model.words import counted

SEVERITY: dict[Status, int] = {"fail": 3, "warn": 2, "pass": 1, "skip": 0}
_TITLES = {"gpu": "GPU", "openfst": "OpenFst", "envcheck": "envcheck"}


def heading(finding: Finding) -> str:
    if finding.area == "gpu" and finding.subject:
        return finding.subject
    return _TITLES.get(finding.area, finding.area.capitalize())


def by_heading(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(heading(finding), []).append(finding)
    return groups


def worst_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITY[finding.status])


def sentence(finding: Finding) -> str:
    """The summary, led by the subject unless it is named there or is a path."""
    subject = finding.subject or ""
    if subject in finding.summary or "/" in subject:
        return finding.summary
    return f"{subject}: {finding.summary}"


def tally(report: Report) -> str:
    """Such as "1 failure, 2 warnings"."""
    statuses = [finding.status for finding in report.findings]
    counts = [(statuses.count("fail"), "failure"), (statuses.count("warn"), "warning")]
    problems = ", ".join(counted(count, noun) for count, noun in counts if count)
    if not problems and report.options.command == "explain":
        return "No known cause"
    if not problems and report.options.command == "job":
        unsure = any(f.headline and f.status == "skip" for f in report.findings)
        return "Cannot tell" if unsure else "No problems found"
    if not problems:
        return "No problems found" if "pass" in statuses else "Nothing could be judged"
    return problems + (" (--strict)" if report.status == "fail" and "fail" not in statuses else "")
