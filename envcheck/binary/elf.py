"""An ELF file's header, segments, sections and symbols."""

import re
from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple

from envcheck.binary.span import CorruptFile, Span, string_at

MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN, ET_CORE = 1, 2, 3, 4
EM_CUDA = 190
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
SHT_NULL, SHT_SYMTAB, SHT_NOBITS, SHT_DYNSYM = 0, 2, 8, 11
SHN_UNDEF, SHN_XINDEX, PN_XNUM = 0, 0xFFFF, 0xFFFF
STB_WEAK = 2


class Layout(NamedTuple):
    """The records of one class and byte order, with the fields that are not used left out."""

    order: str
    header: Struct
    segment: Struct
    section: Struct
    symbol: Struct
    dynamic: Struct


_RECORDS = {
    1: ("16xHH8xIII2xHHHHH", "III4xI12x", "II8xIIII8x", "I8xBxH", "II"),
    2: ("16xHH12xQQI2xHHHHH", "I4xQQ8xQ16x", "II16xQQII16x", "IBxH16x", "QQ"),
}
_LAYOUTS = {
    bytes([width, encoding]): Layout(order, *(Struct(order + record) for record in records))
    for width, records in _RECORDS.items()
    for encoding, order in ((1, "<"), (2, ">"))
}


class Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int


class Section(NamedTuple):
    name_offset: int
    type: int
    offset: int
    size: int
    link: int
    info: int


class Symbols(NamedTuple):
    defined: set[str]
    # Weak references are left out, since nothing has to supply them.
    undefined: set[str]


def platform_of(header: bytes) -> bytes:
    """Class, byte order and machine: what files must share to be loaded together."""
    return header[4:6] + header[18:20]


class Elf:
    """Raises CorruptFile unless every segment and section lies inside the file."""

    def __init__(self, span: Span) -> None:
        head = span.read(0, 20, "the ELF header")
        if not head.startswith(MAGIC) or head[4:6] not in _LAYOUTS:
            raise CorruptFile("its ELF header is invalid")
        self.span = span
        self.platform = platform_of(head)
        self.os_abi = head[7]
        self.layout = _LAYOUTS[head[4:6]]
        header = span.unpack(self.layout.header, 0, "the ELF header")
        self.type, self.machine, segments_at, sections_at, self.flags = header[:5]
        segment_size, segment_count, section_size, section_count, names_index = header[5:]
        if not ET_REL <= self.type <= ET_CORE:
            raise CorruptFile("its ELF header is invalid")
        self._tables: dict[tuple[int, int], bytes] = {}

        self.sections: list[Section] = []
        if sections_at:
            # Counts that overflow the header stand in the first section.
            first = Section._make(
                span.unpack(self.layout.section, sections_at, "the section table")
            )
            names_index = first.link if names_index == SHN_XINDEX else names_index
            segment_count = first.info if segment_count == PN_XNUM else segment_count
            count = section_count or first.size
            rows = self._rows(self.layout.section, sections_at, section_size, count, "section")
            self.sections = list(map(Section._make, rows))
        for _, kind, offset, size, _, _ in self.sections:
            if offset + size > span.size and kind not in (SHT_NULL, SHT_NOBITS):
                span.require(offset, size, "a section")
        self._names = self._linked(names_index) if self.sections and names_index else b""

        rows = self._rows(self.layout.segment, segments_at, segment_size, segment_count, "segment")
        self.segments = [] if self.is_debug_info else list(map(Segment._make, rows))
        for segment in self.segments:
            if segment.size and segment.type in (PT_LOAD, PT_DYNAMIC, PT_INTERP):
                span.require(segment.offset, segment.size, "a segment")

    def _rows(
        self, layout: Struct, offset: int, size: int, count: int, what: str
    ) -> Iterator[tuple[Any, ...]]:
        if count and size != layout.size:
            raise CorruptFile(f"its {what} table has entries of the wrong size")
        return layout.iter_unpack(self.span.read(offset, count * size, f"the {what} table"))

    def _linked(self, index: int) -> bytes:
        if index >= len(self.sections):
            raise CorruptFile("it names a section that does not exist")
        return self.strings(self.sections[index].offset, self.sections[index].size)

    def strings(self, offset: int, size: int) -> bytes:
        if (offset, size) not in self._tables:
            self._tables[offset, size] = self.span.read(offset, size, "a string table")
        return self._tables[offset, size]

    @property
    def is_debug_info(self) -> bool:
        """Whether it is a detached debug file, whose segments describe another file."""
        text = self.section(".text")
        return text is not None and text.type == SHT_NOBITS

    def section_names(self) -> list[str]:
        if not self._names:
            return []
        return [string_at(self._names, section.name_offset) for section in self.sections]

    def section(self, name: str) -> Section | None:
        wanted = name.encode() + b"\0"
        if wanted not in self._names:
            return None
        named = (s for s in self.sections if self._names.startswith(wanted, s.name_offset))
        return next(named, None)

    def contents(self, name: str) -> Span | None:
        section = self.section(name)
        if section is None or section.type == SHT_NOBITS:
            return None
        return self.span.part(section.offset, section.size, name)

    def _symbol_table(self, dynamic: bool) -> Section | None:
        tables = {s.type: s for s in self.sections if s.type in (SHT_SYMTAB, SHT_DYNSYM)}
        first, second = (SHT_DYNSYM, SHT_SYMTAB) if dynamic else (SHT_SYMTAB, SHT_DYNSYM)
        return tables.get(first) or tables.get(second)

    def symbol_names(self, *, dynamic: bool = False) -> bytes:
        """The string table that `symbols` reads, for a quick search."""
        table = self._symbol_table(dynamic)
        return self._linked(table.link) if table else b""

    def symbols(self, *prefixes: str, dynamic: bool = False) -> Symbols:
        """The symbols that start with one of `prefixes`, or all of them, without "@VERSION".

        They come from .symtab, or from .dynsym in a stripped file. `dynamic` prefers .dynsym.
        """
        found = Symbols(set(), set())
        table, names = self._symbol_table(dynamic), self.symbol_names(dynamic=dynamic)
        # Searching the names first spares most files the walk over their symbols.
        starts = {
            match.start()
            for prefix in prefixes
            for match in re.finditer(re.escape(prefix.encode()), names)
        }
        if table is None or (prefixes and not starts):
            return found
        layout = self.layout.symbol
        rows = self._rows(layout, table.offset, layout.size, table.size // layout.size, "symbol")
        for start, info, section in rows:
            if start in starts or (start and not prefixes):
                name = string_at(names, start).partition("@")[0]
                if section != SHN_UNDEF:
                    found.defined.add(name)
                elif info >> 4 != STB_WEAK:
                    found.undefined.add(name)
        return found
