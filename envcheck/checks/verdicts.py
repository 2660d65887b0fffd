"""How a check words its finding. Positional arguments after the summary are evidence."""

from collections.abc import Sequence

from envcheck.model.findings import Finding, Fix, Status


def finding(
    status: Status,
    cause: str | None,
    summary: str,
    *evidence: str | None,
    subject: str | None = None,
    fix: Sequence[Fix] = (),
) -> Finding:
    """Empty evidence is dropped. Give `fix` only where advice has nothing to weigh."""
    lines = [line for line in evidence if line]
    return Finding(
        subject=subject, status=status, cause=cause, summary=summary, evidence=lines, fix=list(fix)
    )


def ok(summary: str, *evidence: str | None, subject: str | None = None) -> Finding:
    return finding("pass", None, summary, *evidence, subject=subject)


def skip(reason: str, *evidence: str | None, subject: str | None = None) -> Finding:
    return finding("skip", None, reason, *evidence, subject=subject)


def warn(
    cause: str,
    summary: str,
    *evidence: str | None,
    subject: str | None = None,
    fix: Sequence[Fix] = (),
) -> Finding:
    return finding("warn", cause, summary, *evidence, subject=subject, fix=fix)


def fail(
    cause: str,
    summary: str,
    *evidence: str | None,
    subject: str | None = None,
    fix: Sequence[Fix] = (),
) -> Finding:
    return finding("fail", cause, summary, *evidence, subject=subject, fix=fix)
