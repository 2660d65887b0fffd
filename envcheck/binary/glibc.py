"""What one copy of glibc's loader knows before it starts: its folders and its cache."""

import os
import re
from contextlib import suppress
from functools import cache
from struct import Struct
from typing import NamedTuple

from envcheck.binary.dynamic import read_dynamic
from envcheck.binary.elf import Elf
from envcheck.binary.span import CorruptFile, Span, open_span, string_at

_CACHE_MAGIC, _OLD_CACHE_MAGIC = b"glibc-ld.so.cache1.1", b"ld.so-1.7.0"
_CACHE_HEADER, _OLD_CACHE_HEADER = Struct("=20xI24x"), Struct("=12xI")
# Name, path and the CPU features that the library needs.
_CACHE_ENTRY, _OLD_CACHE_ENTRY = Struct("=4xII4xQ"), Struct("=4xII")
# What each level adds to the last, as /proc/cpuinfo names it.
_X86_LEVELS = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


class Glibc(NamedTuple):
    path: str
    platform: bytes
    default_folders: tuple[str, ...]
    # For each name its paths, best first. They can be for any platform.
    cache: dict[str, list[str]]
    # Tried under every folder that is searched, best first. The last is "".
    subfolders: tuple[str, ...]

    @property
    def lib(self) -> str:
        """The value of $LIB."""
        return self.default_folders[0].removeprefix("/usr").lstrip("/")


def read_glibc(path: str) -> Glibc | None:
    """None if the loader at `path` is not glibc's. Raises OSError and CorruptFile."""
    with open_span(path) as span:
        elf = Elf(span)
        if "GLIBC_PRIVATE" not in read_dynamic(elf).version_definitions:
            return None
        section = elf.contents(".rodata") or span
        text = section.read(0, section.size, "the loader")
    # Distributions compile in different folders, so they are read from the loader itself.
    listed = re.search(rb"(?:/(?:[\w.+-]+/)*lib(?:32|64|x32)?/(?:[\w.+-]+/)?\0)+", text)
    folders = listed[0].decode().split("/\0")[:-1] if listed else ["/lib", "/usr/lib"]
    named = re.search(rb"/[\w./+-]*ld\.so\.cache(?=\0)", text)
    subfolders = [f"glibc-hwcaps/{level}" for level in _levels() if level.encode() in text]
    if b"LD_HWCAP_MASK" in text or b"Legacy HWCAP" in text:  # until glibc 2.37
        machine = os.uname().machine
        subfolders += [f"tls/{machine}", "tls", machine]
    known = read_cache(named[0].decode() if named else "/etc/ld.so.cache", subfolders)
    return Glibc(path, elf.platform, tuple(folders), known, (*subfolders, ""))


@cache
def _levels() -> list[str]:
    """The x86-64 levels that this CPU reaches, best first."""
    flags: set[str] = set()
    with suppress(OSError), open("/proc/cpuinfo", encoding="latin-1") as lines:
        flags = set(next((line for line in lines if line.startswith("flags")), "").split())
    reached: list[str] = []
    for level, features in _X86_LEVELS.items():
        if not flags.issuperset(features.split()):
            break
        reached.insert(0, level)
    return reached


def read_cache(path: str, subfolders: list[str]) -> dict[str, list[str]]:
    """An ld.so.cache. One that is absent or damaged is empty, as it is to the loader."""
    try:
        with open_span(path) as span:
            entries = _cache_entries(span)
    except (OSError, CorruptFile):
        return {}
    known: dict[str, list[str]] = {}
    for subfolder in subfolders:
        for name, file, features in entries:
            if features and os.path.dirname(file).endswith(f"/{subfolder}"):
                known.setdefault(name, []).append(file)
    for name, file, features in entries:
        if not features:
            known.setdefault(name, []).append(file)
    return known


def _cache_entries(span: Span) -> list[tuple[str, str, int]]:
    if span.head(len(_OLD_CACHE_MAGIC)) == _OLD_CACHE_MAGIC:  # until 2.32 it leads the new format
        (count,) = span.unpack(_OLD_CACHE_HEADER, 0, "the cache")
        end = _OLD_CACHE_HEADER.size + count * _OLD_CACHE_ENTRY.size
        end += -end % 8
        span = span.part(end, max(span.size - end, 0), "the cache")
    if span.head(len(_CACHE_MAGIC)) != _CACHE_MAGIC:
        return []
    (count,) = span.unpack(_CACHE_HEADER, 0, "the cache")
    table = span.read(_CACHE_HEADER.size, count * _CACHE_ENTRY.size, "the cache")
    strings = span.read(0, span.size, "the cache")
    return [
        (string_at(strings, name), string_at(strings, file), features)
        for name, file, features in _CACHE_ENTRY.iter_unpack(table)
    ]
