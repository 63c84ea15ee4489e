"""What pyelftools reads. Importing it takes a tenth of a check, so this is imported late."""

import io
import mmap
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import IO, cast

from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile
from elftools.elf.notes import iter_notes

from abicheck import limits
from abicheck.binary.elf.image import Segment
from abicheck.binary.files import Buffer
from abicheck.binary.model import DebugClass
from abicheck.errors import Unreadable

_SCOPES = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type")


@contextmanager
def opened(data: Buffer, what: str) -> Iterator[ELFFile]:
    try:
        yield ELFFile(cast(IO[bytes], data) if isinstance(data, mmap.mmap) else io.BytesIO(data))
    except Exception as error:  # on a damaged file, pyelftools raises anything
        raise Unreadable(f"its {what} cannot be read") from error


def notes(data: Buffer, segments: list[Segment], owner: str) -> list[bytes]:
    with opened(data, "notes") as elf:
        found = (note for s in segments for note in iter_notes(elf, s.offset, s.size))
        return [note["n_descdata"] for note in found if note["n_name"] == owner]


def debug_classes(data: Buffer, namespaces: Container[str]) -> dict[str, DebugClass]:
    """Read classes from the first DWARF units only: pyelftools does a megabyte a second."""
    found: dict[str, DebugClass] = {}
    with opened(data, "debug information") as elf:
        sizes = (s.data_size for s in elf.iter_sections() if s.name.startswith(".debug"))
        if sum(sizes) > limits.DEBUG_BYTES:
            return found
        budget = limits.DEBUG_UNIT_BYTES
        for unit in elf.get_dwarf_info(
            relocate_dwarf_sections=False, follow_links=False
        ).iter_CUs():
            if (budget := budget - unit.size) < 0:
                break
            for entry in _children(unit.get_top_DIE()):
                if entry.tag == "DW_TAG_namespace" and _name(entry) in namespaces:
                    found |= _classes(entry, _name(entry))
    return found


def _children(parent: DIE) -> Iterator[DIE]:
    """pyelftools' own walk never ends if a link to a sibling leads backwards."""
    offset = parent.offset + parent.size
    while parent.has_children and not (child := parent.cu.get_DIE_from_refaddr(offset)).is_null():
        yield child
        offset = _end_of(child)


def _end_of(entry: DIE) -> int:
    end = entry.offset + entry.size
    if not entry.has_children:
        return end
    if "DW_AT_sibling" in entry.attributes:
        if (sibling := entry.get_DIE_from_attribute("DW_AT_sibling").offset) < end:
            raise ValueError("a link leads backwards")
        return sibling
    while not (child := entry.cu.get_DIE_from_refaddr(end)).is_null():
        end = _end_of(child)
    return end + child.size


def _name(entry: DIE) -> str:
    name = entry.attributes.get("DW_AT_name")
    return name.value.decode(errors="replace") if name else ""


def _classes(scope: DIE, name: str) -> Iterator[tuple[str, DebugClass]]:
    members = {}
    for entry in _children(scope):
        if entry.tag in _SCOPES and _name(entry).isidentifier():
            yield from _classes(entry, f"{name}::{_name(entry)}")
        elif entry.tag == "DW_TAG_member" and "DW_AT_bit_size" not in entry.attributes:
            place = entry.attributes.get("DW_AT_data_member_location")
            if place and isinstance(place.value, int) and _name(entry).isidentifier():
                members[_name(entry)] = place.value
    if size := scope.attributes.get("DW_AT_byte_size"):
        yield name, DebugClass(size.value, members)
