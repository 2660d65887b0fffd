"""How each cause is worded in logs. `common.toml` describes the notation."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

Strength = Literal["specific", "general", "vague", "warning"]


class Wording(NamedTuple):
    pattern: str
    example: str


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # The finding's summary. `{name}` stands for a group that each pattern has.
    says: str
    wordings: list[Wording]
    strength: Strength = "specific"
    remedy: str | None = None
    # Patterns that must not be on the line, and must be within a few lines of it.
    unless: str | None = None
    near: str | None = None
    # Patterns that must, and must not, be somewhere in the log.
    needs: str | None = None
    without: str | None = None
    # Look-alikes that must give no cause at all.
    twins: list[str] = []


class Common(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    harmless: list[Wording]
    terms: dict[str, str]
    # For a cause, those that it explains when one log shows both.
    explains: dict[str, list[str]]


@cache
def common() -> Common:
    return msgspec.toml.decode(Path(__file__).with_name("common.toml").read_bytes(), type=Common)


@cache
def signatures() -> dict[str, list[Signature]]:
    """By cause id."""
    found: dict[str, list[Signature]] = {}
    for file in sorted(Path(__file__).with_name("causes").glob("*.toml")):
        found |= msgspec.toml.decode(file.read_bytes(), type=dict[str, list[Signature]])
    return found


def explained_by(causes: Iterable[str]) -> set[str]:
    """The causes that are mere fallout where these show."""
    return {effect for cause in causes for effect in common().explains.get(cause, ())}
