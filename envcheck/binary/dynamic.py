"""What an ELF file tells the loader. Like the loader, this reads segments and not sections."""

from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple

from envcheck.binary.elf import ET_EXEC, PT_DYNAMIC, PT_INTERP, PT_LOAD, Elf
from envcheck.binary.span import CorruptFile, string_at

DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH = 0, 1, 5, 10, 14, 15
DT_RUNPATH, DT_FLAGS_1, DT_VERDEF, DT_VERNEED = 29, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
DT_AUXILIARY, DT_FILTER = 0x7FFFFFFD, 0x7FFFFFFF
DF_1_NODEFLIB, DF_1_PIE = 0x800, 0x8000000
VER_FLG_BASE, VER_FLG_WEAK = 1, 2
PATH_MAX = 4096
# Room for 4,096 dynamic entries and as many symbol versions.
RECORD_LIMIT = 1 << 12
VERSIONS_LIMIT = 32 * RECORD_LIMIT


class Dynamic(NamedTuple):
    interpreter: str | None = None
    soname: str | None = None
    needed: tuple[str, ...] = ()
    # The libraries that it passes its symbols on to. An auxiliary one may be absent.
    filtees: tuple[str, ...] = ()
    auxiliaries: tuple[str, ...] = ()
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
    repeated: dict[int, list[int]] = {DT_NEEDED: [], DT_FILTER: [], DT_AUXILIARY: []}
    for tag, value in layout.iter_unpack(elf.span.read(table.offset, size, "the dynamic section")):
        if tag == DT_NULL:
            break
        if tag in repeated:
            repeated[tag].append(value)
        tags[tag] = value
    if DT_STRTAB not in tags or DT_STRSZ not in tags:
        raise CorruptFile("its dynamic section names no string table")
    names = elf.strings(_place(elf, tags[DT_STRTAB])[0], tags[DT_STRSZ])

    def text(tag: int) -> str | None:
        return string_at(names, tags[tag]) if tag in tags else None

    def libraries(tag: int) -> tuple[str, ...]:
        return tuple([string_at(names, start, PATH_MAX) for start in repeated[tag]])

    interpreter = None
    if path := segments.get(PT_INTERP):
        data = elf.span.read(path.offset, min(path.size, PATH_MAX), "the loader's name")
        interpreter = string_at(data, 0)
    flags = tags.get(DT_FLAGS_1, 0)
    return Dynamic(
        interpreter=interpreter,
        soname=text(DT_SONAME),
        needed=libraries(DT_NEEDED),
        filtees=libraries(DT_FILTER),
        auxiliaries=libraries(DT_AUXILIARY),
        rpath=None if DT_RUNPATH in tags else text(DT_RPATH),
        runpath=text(DT_RUNPATH),
        version_needs=tuple(_needs(elf, tags[DT_VERNEED], names) if DT_VERNEED in tags else ()),
        version_definitions=frozenset(
            _definitions(elf, tags[DT_VERDEF], names) if DT_VERDEF in tags else ()
        ),
        is_program=elf.type == ET_EXEC or bool(flags & DF_1_PIE),
        no_default_libraries=bool(flags & DF_1_NODEFLIB),
    )


def _place(elf: Elf, address: int) -> tuple[int, int]:
    """Its offset in the file, and how much of its segment follows."""
    for kind, offset, start, size in elf.segments:
        if kind == PT_LOAD and start <= address < start + size:
            return offset + address - start, start + size - address
    raise CorruptFile("its dynamic section points outside its segments")


def _version_table(elf: Elf, address: int) -> bytes:
    """With whatever follows it, since only its records tell its length."""
    offset, room = _place(elf, address)
    return elf.span.read(offset, min(room, VERSIONS_LIMIT), "symbol versions")


def _chain(table: bytes, layout: Struct, offset: int = 0) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Records whose last field is the distance to the next, each with its own offset."""
    while offset + layout.size <= len(table):
        record = layout.unpack_from(table, offset)
        yield offset, record
        if not record[-1]:
            return
        offset += record[-1]
    raise CorruptFile("its list of symbol versions has no end")


def _needs(elf: Elf, address: int, names: bytes) -> list[tuple[str, str]]:
    need, version = Struct(elf.layout.order + "4xIII"), Struct(elf.layout.order + "4xH2xII")
    table = _version_table(elf, address)
    found = []
    for offset, (library, first, _) in _chain(table, need):
        file = string_at(names, library, PATH_MAX)
        found += [
            (flags, file, string_at(names, name, PATH_MAX))
            for _, (flags, name, _) in _chain(table, version, offset + first)
        ]
        if len(found) * version.size > len(table):  # its records overlap
            raise CorruptFile("its list of symbol versions has no end")
    return [(file, name) for flags, file, name in found if not flags & VER_FLG_WEAK]


def _definitions(elf: Elf, address: int, names: bytes) -> Iterator[str]:
    definition, name = Struct(elf.layout.order + "2xH8xII"), Struct(elf.layout.order + "II")
    table = _version_table(elf, address)
    for offset, (flags, first, _) in _chain(table, definition):
        if not flags & VER_FLG_BASE:
            _, (start, _) = next(_chain(table, name, offset + first))
            yield string_at(names, start, PATH_MAX)
