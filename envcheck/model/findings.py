from typing import Literal

import msgspec

from envcheck.model.record import Record

Status = Literal["pass", "warn", "fail", "skip"]


class Fix(msgspec.Struct, frozen=True):
    """One step of a remedy. `command` is a line for a POSIX shell, ready to paste."""

    text: str
    command: str | None = None


class Bar(Record, frozen=True):
    """One row of a bar chart."""

    label: str
    value: float
    unit: str


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """What one check says about one subject."""

    check: str = ""
    subject: str | None = None
    status: Status
    cause: str | None = None
    summary: str
    evidence: list[str] = []
    fix: list[Fix] = []
    blocked_by: str | None = None
    # The cause that --ignore turned into a skip.
    ignored: str | None = None
    # Whether it belongs on the one-screen summary even when nothing is wrong.
    headline: bool = False
    bars: list[Bar] = []
    # Set by `fleet` alone.
    nodes: list[str] | msgspec.UnsetType = msgspec.UNSET

    @property
    def area(self) -> str:
        return self.check.partition(".")[0]

    @property
    def is_problem(self) -> bool:
        return self.status in ("fail", "warn")
