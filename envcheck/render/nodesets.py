"""Node names folded as clusters write them: `gpu[01-63]`."""

import re
from collections.abc import Iterable

from ClusterShell.RangeSet import RangeSet

# The last number before the domain. NodeSet would fold on every number, but in quadratic time:
# seconds for a thousand names such as ip-10-0-3-17.
_NUMBERED = re.compile(r"([\w-]*?)(\d{1,18})([A-Za-z_-]*(?:\.[\w.-]*)?)", re.ASCII)


def fold(names: Iterable[str]) -> str:
    """Names that no host could have, such as those of some files, are listed as they are."""
    parts = []
    series: dict[tuple[str, str], RangeSet] = {}
    for name in set(names):
        if numbered := _NUMBERED.fullmatch(name):
            series.setdefault((numbered[1], numbered[3]), RangeSet()).add(numbered[2])
        else:
            parts.append(name)
    for (before, after), numbers in series.items():
        parts.append(
            f"{before}[{numbers}]{after}" if len(numbers) > 1 else f"{before}{numbers}{after}"
        )
    return ",".join(sorted(parts))
