"""The causes that checks and log signatures both name."""

from functools import cache
from pathlib import Path

import msgspec


class Cause(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    explanation: str
    # The remedy in general words, for when advice knows nothing more exact.
    fix: str
    # A command that is safe and useful on any machine with this cause.
    command: str | None = None


@cache
def causes() -> dict[str, Cause]:
    catalogue: dict[str, Cause] = {}
    for file in sorted(Path(__file__).with_name("causes").glob("*.toml")):
        catalogue |= msgspec.toml.decode(file.read_bytes(), type=dict[str, Cause])
    return catalogue
