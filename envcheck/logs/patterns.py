"""Compiles the notation of signatures for RE2, whose time is linear whatever the log holds."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import re2

from envcheck.knowledge.signatures import common

# A space also stands for a no-break space, or a line break with the `> ` of a quoted mail.
_GAP = r"(?:(?:[ \t]|\xc2\xa0|\n[>|]*)+)"
# Any quotation marks or none: straight, escaped, typographic, or as HTML writes them.
_QUOTE = r"(?:(?:\\*[\x27\x22`]|\xe2\x80[\x98-\x9f]|&(?:quot|#39);)*)"
_TERM = re.compile(r"\{([A-Z_]+)\}")


def _expand(pattern: str) -> str:
    return _TERM.sub(lambda term: f"(?:{_expand(common().terms[term[1]])})", pattern)


def _translate(pattern: str) -> bytes:
    return ("(?im)" + _expand(pattern).replace(" ", _GAP).replace('"', _QUOTE)).encode()


def _options(memory: int) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # so that `.` matches a stray byte too
    options.log_errors = False
    options.max_mem = memory
    return options


@cache
def compiled(pattern: str) -> Any:
    return re2.compile(_translate(pattern), _options(4 << 20))


class PatternSet:
    """Tells in one pass which of many patterns occur in a text."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = list(dict.fromkeys(patterns))
        self._set = re2.Set.SearchSet(_options(64 << 20))
        for pattern in self._patterns:
            self._set.Add(_translate(pattern))
        self._set.Compile()

    def occurring(self, text: bytes) -> list[str]:
        return [self._patterns[index] for index in sorted(self._set.Match(text) or ())]
