"""What an ELF file tells the loader. Like the loader, this reads segments and not sections."""

from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple

from envcheck.binary.elf import ET_EXEC, PT_DYNAMIC, PT_INTERP, PT_LOAD, Elf
from envcheck.binary.span import CorruptFile, Span, string_at

DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH = 0, 1, 5, 10, 14, 15
DT_RUNPATH, DT_FLAGS_1, DT_VERDEF, DT_VERNEED = 29, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
DF_1_NODEFLIB, DF_1_PIE = 0x800, 0x8000000
VER_FLG_BASE, VER_FLG_WEAK = 1, 2
PATH_MAX = 4096
# Versions are numbered in 15 bits, and no linker comes near that many of anything else here.
RECORD_LIMIT = 1 << 15


class Dynamic(NamedTuple):
    interpreter: str | None = None
    soname: str | None = None
    needed: tuple[str, ...] = ()
    # Empty beside a RUNPATH, since the loader then ignores it.
    rpath: str | None = None
    runpath: str | None = None
    # (library, version), such as ("libc.so.6", "GLIBC_2.34"). Weak needs are left out.
    version_needs: tuple[tuple[str, str], ...] = ()
    version_definitions: frozenset[str] = frozenset()
    is_program: bool = False
    no_default_libraries: bool = False


def read_dynamic(elf: Elf) -> Dynamic:
    segments = {segment.type: segment for segment in elf.segments if segment.size}
    if PT_DYNAMIC not in segments:
        return Dynamic(is_program=elf.type == ET_EXEC)
    layout, table = elf.layout.dynamic, segments[PT_DYNAMIC]
    size = min(table.size // layout.size, RECORD_LIMIT) * layout.size
    tags: dict[int, int] = {}
    needed = []
    for tag, value in layout.iter_unpack(elf.span.read(table.offset, size, "the dynamic section")):
        if tag == DT_NULL:
            break
        if tag == DT_NEEDED:
            needed.append(value)
        tags[tag] = value
    if DT_STRTAB not in tags or DT_STRSZ not in tags:
        raise CorruptFile("its dynamic section names no string table")
    names = elf.strings(_offset(elf, tags[DT_STRTAB]), tags[DT_STRSZ])

    def text(tag: int) -> str | None:
        return string_at(names, tags[tag]) if tag in tags else None

    interpreter = None
    if path := segments.get(PT_INTERP):
        data = elf.span.read(path.offset, min(path.size, PATH_MAX), "the loader's name")
        interpreter = string_at(data, 0)
    flags = tags.get(DT_FLAGS_1, 0)
    return Dynamic(
        interpreter=interpreter,
        soname=text(DT_SONAME),
        needed=tuple([string_at(names, start, PATH_MAX) for start in needed]),
        rpath=None if DT_RUNPATH in tags else text(DT_RPATH),
        runpath=text(DT_RUNPATH),
        version_needs=tuple(_needs(elf, tags[DT_VERNEED], names) if DT_VERNEED in tags else ()),
        version_definitions=frozenset(
            _definitions(elf, tags[DT_VERDEF], names) if DT_VERDEF in tags else ()
        ),
        is_program=elf.type == ET_EXEC or bool(flags & DF_1_PIE),
        no_default_libraries=bool(flags & DF_1_NODEFLIB),
    )


def _offset(elf: Elf, address: int) -> int:
    for kind, offset, start, size in elf.segments:
        if kind == PT_LOAD and start <= address < start + size:
            return offset + address - start
    raise CorruptFile("its dynamic section points outside its segments")


def _chain(span: Span, layout: Struct, offset: int) -> Iterator[tuple[Any, ...]]:
    """Records whose last field is the distance to the next, each led by its own offset."""
    for _ in range(RECORD_LIMIT):
        *fields, step = span.unpack(layout, offset, "a symbol version")
        yield offset, *fields
        if not step:
            return
        offset += step
    raise CorruptFile("its list of symbol versions has no end")


def _needs(elf: Elf, address: int, names: bytes) -> list[tuple[str, str]]:
    need, version = Struct(elf.layout.order + "4xIII"), Struct(elf.layout.order + "4xH2xII")
    found = []
    for offset, library, first in _chain(elf.span, need, _offset(elf, address)):
        file = string_at(names, library, PATH_MAX)
        found += [
            (flags, file, string_at(names, name, PATH_MAX))
            for _, flags, name in _chain(elf.span, version, offset + first)
        ]
        if len(found) > RECORD_LIMIT:
            raise CorruptFile("its list of symbol versions has no end")
    return [(file, name) for flags, file, name in found if not flags & VER_FLG_WEAK]


def _definitions(elf: Elf, address: int, names: bytes) -> Iterator[str]:
    definition, name = Struct(elf.layout.order + "2xH8xII"), Struct(elf.layout.order + "I")
    for offset, flags, first in _chain(elf.span, definition, _offset(elf, address)):
        if not flags & VER_FLG_BASE:
            (start,) = elf.span.unpack(name, offset + first, "a symbol version")
            yield string_at(names, start, PATH_MAX)
