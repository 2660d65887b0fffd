"""Which std::string a file was compiled for, as its mangled names show."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from envcheck.binary.elf import Elf
from envcheck.model.facts.toolchain import CxxAbi

# What a name of each ABI must contain. Each is also found by chance, so `abi_of` decides.
_HINTS = (b"cxx11", b"St3__1", b"Ss")
# Names looked at for each hint: plenty for a verdict, and a bound on the time.
_SAMPLE = 2000
_STANDARD_LIBRARY = re.compile(
    r"_Z(?:T[A-Za-z](?:n?[0-9]+_)*|G[VR]|GTt|Z)*(?:NK?)?(?:S|9__gnu_cxx)"
)
# Parts whose digits are no length, the standard abbreviations, or the length of an identifier.
_TOKEN = re.compile(r"[SAT][0-9A-Z]*_|L[a-z]n?[0-9]+E|[CD][0-5]|S[a-z]|([0-9]{1,4})")


def abi_of(symbol: str) -> CxxAbi | None:
    if not symbol.startswith("_Z"):
        return None
    if "St3__1" in symbol:
        return "libc++"
    # Code of the old ABI catches the new ios_base::failure too.
    if "St7__cxx11" in symbol or ("B5cxx11" in symbol and "failureB5cxx11" not in symbol):
        return "cxx11"
    position = 4 if symbol.startswith("_ZT") else 2  # _ZTSs is the name of the type short
    while token := _TOKEN.search(symbol, position):
        if token[0] == "Ss":
            return "old"
        position = token.end() + int(token[1] or 0)
    return None


def cxx_abi(elf: Elf) -> CxxAbi | None:
    """None if no name shows it, as in C code, in C++ without strings, or once all is stripped."""
    return _table_abi(elf.symbol_names(dynamic=True)) or _table_abi(elf.symbol_names())


def _table_abi(names: bytes) -> CxxAbi | None:
    shown = (next(filter(None, map(abi_of, _with(names, hint))), None) for hint in _HINTS)
    found = list(dict.fromkeys(filter(None, shown)))
    if len(found) > 1:
        # A libstdc++ that is linked in statically holds both, so the file's own names decide.
        own = (n for hint in _HINTS for n in _with(names, hint) if not _STANDARD_LIBRARY.match(n))
        votes = Counter(map(abi_of, own))
        return max(found, key=votes.__getitem__)
    return found[0] if found else None


def _with(names: bytes, hint: bytes) -> Iterator[str]:
    def every() -> Iterator[str]:
        end = 0
        while (hit := names.find(hint, end)) >= 0 and (end := names.find(b"\0", hit)) >= 0:
            yield names[names.rfind(b"\0", 0, hit) + 1 : end].decode("latin-1")

    return islice(every(), _SAMPLE)
