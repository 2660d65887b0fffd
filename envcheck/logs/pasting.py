"""Undoes what terminals and mail programs do to a pasted log. Line numbers stay as they are."""

import re
from collections.abc import Iterator
from itertools import pairwise

_QUOTING = re.compile(r"^(?:> ?)+", re.MULTILINE)
_COLOUR_RESET = re.compile(r"\[0{0,2}m")
# As a pager shows a colour code, or as it is left when its escape character is lost.
_COLOUR = re.compile(r"(?:\^\[|\ufffd|\u241b)?\[(?:[0-9;]{0,12}m|K)")
_TERMINAL_WIDTHS = range(40, 300)
_MAIL_WIDTHS = range(40, 101)


def restorations(pasted: bytes) -> Iterator[bytes]:
    """What the log may have been. Wrapping leaves no mark, so these are guesses."""
    text = pasted.decode(errors="replace")
    if _COLOUR_RESET.search(text):
        text = _COLOUR.sub("", text)
        yield text.encode()
    lines = _QUOTING.sub("", text).split("\n")
    width = max(map(len, lines))
    if width in _TERMINAL_WIDTHS:
        yield _rejoined(lines, [len(line) == width for line in lines], "")
    width = max(len(line) if " " in line.strip() else 0 for line in lines)
    if width in _MAIL_WIDTHS:
        full = [
            len(line) + len(after.partition(" ")[0]) >= width for line, after in pairwise(lines)
        ]
        yield _rejoined(lines, [*full, False], " ")


def _rejoined(lines: list[str], runs_on: list[bool], joint: str) -> bytes:
    whole, parts = [], []
    for line, continued in zip(lines, [*runs_on[:-1], False], strict=True):
        parts.append(line)
        if not continued:
            whole.append(joint.join(parts) + "\n" * len(parts))
            parts = []
    return "".join(whole).encode()
