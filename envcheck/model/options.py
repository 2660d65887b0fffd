from typing import Literal

from envcheck.model.record import Record

Profile = Literal["all", "build", "run"]
Command = Literal[
    "check", "bench", "health", "report", "inspect", "explain", "job", "diff", "fleet"
]


class Options(Record, frozen=True):
    """What the user asked for. Stored in a report, since checks read it."""

    command: Command = "check"
    profile: Profile = "all"
    arch: list[str] = []
    quick: bool = False
    deep: bool = False
    only: list[str] = []
    skip: list[str] = []
    nvcc: str | None = None
    cxx: str | None = None
    cxxflags: str | None = None
    openfst: str | None = None
    kaldi: str | None = None
    recipe: str | None = None
    python: str | None = None
    require: list[str] = []
    ignore: list[str] = []
    strict: bool = False
    timeout: float | None = None
    # What `inspect`, `explain` (or `report --log`) and `job` look at.
    paths: list[str] = []
    logs: list[str] = []
    pid: int | None = None
    seconds: float | None = None

    def deadline(self, default: float = 30.0) -> float:
        """Seconds that one probe may take. A cold driver can need 25 to wake."""
        return default if self.timeout is None else self.timeout
