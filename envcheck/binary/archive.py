"""The members of a static library."""

import os
from collections.abc import Iterator

from envcheck.binary import elf
from envcheck.binary.span import CorruptFile, Span, open_span

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
HEADER_SIZE = 60
NAME_LIMIT = 4096
_INDEX_WIDTHS = {b"/": 4, b"/SYM64/": 8}


def objects(span: Span) -> Iterator[tuple[str | None, elf.Elf]]:
    """Each ELF member of an archive with its name, or a lone ELF file with None."""
    if span.head(len(MAGIC)) not in (MAGIC, THIN_MAGIC):
        yield None, elf.Elf(span)
        return
    for name, member in members(span):
        if member.head(len(elf.MAGIC)) == elf.MAGIC:
            try:
                parsed = elf.Elf(member)
            except CorruptFile as error:
                raise CorruptFile(f"in {name}, {error}") from None
            yield name, parsed


def members(span: Span) -> Iterator[tuple[str, Span]]:
    """A thin archive's members are other files, each open only until the next is asked for."""
    thin = span.head(len(MAGIC)) == THIN_MAGIC
    long_names = b""
    offset = len(MAGIC)
    while offset < span.size:
        header = span.read(offset, HEADER_SIZE, "a member's header")
        label, digits = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not digits.isdigit():
            raise CorruptFile(f"the member's header at byte {offset} is invalid")
        offset += HEADER_SIZE
        elsewhere = thin and label != b"//" and label not in _INDEX_WIDTHS
        body = span.part(offset, 0 if elsewhere else int(digits), "a member")
        offset += body.size + body.size % 2
        if label in _INDEX_WIDTHS:
            _check_index(span, body, _INDEX_WIDTHS[label])
        elif label == b"//":
            long_names = body.read(0, body.size, "the table of names")
        elif label.startswith(b"#1/") and label[3:].isdigit():  # BSD: the name leads the data
            length = int(label[3:])
            name = _text(body.read(0, length, "a member's name").rstrip(b"\0"))
            yield name, body.part(length, body.size - length, "a member")
        elif elsewhere:
            name = _name(label, long_names)
            with open_span(os.path.join(os.path.dirname(span.path), name)) as member:
                yield name, member
        else:
            yield _name(label, long_names), body


def _check_index(archive: Span, index: Span, width: int) -> None:
    """Only the index shows that an archive was cut between two members."""
    count = int.from_bytes(index.read(0, width, "the index"), "big")
    if count:
        last = int.from_bytes(index.read(count * width, width, "the index"), "big")
        archive.require(last, HEADER_SIZE, "a member's header")


def _name(label: bytes, long_names: bytes) -> str:
    if label.startswith(b"/") and label[1:].isdigit():
        start = int(label[1:])
        label = long_names[start : start + NAME_LIMIT].partition(b"\n")[0]
    return _text(label.removesuffix(b"/"))


def _text(name: bytes) -> str:
    if b"\0" in name:
        raise CorruptFile("a member's name is invalid")
    return os.fsdecode(name)
