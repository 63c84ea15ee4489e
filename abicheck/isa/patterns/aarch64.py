"""The few AArch64 instructions that `code` looks for."""

import re
from collections.abc import Iterator, Set

from abicheck.isa.patterns.instructions import CallInstruction, Constant

_ADD_X1 = re.compile(rb"(?<=[\x01\x21\x41\x61\x81\xa1\xc1\xe1].[\x00-\x3f])\x91", re.DOTALL)
_ADR_X1 = re.compile(
    rb"(?<=[\x01\x21\x41\x61\x81\xa1\xc1\xe1]..[\x10\x30\x50\x70])\x1f\x20\x03\xd5", re.DOTALL
)
_NOP, _ADD_X16, _BR_X16 = 0xD503201F, 0x91000210, 0xD61F0200
_B = 0b000101


def _words(code: bytes | memoryview) -> memoryview:
    return memoryview(code)[: len(code) & ~3].cast("I")


def _signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> bits - 1 else value


def _page(word: int, address: int) -> int | None:
    """The result of ADRP."""
    if word & 0x9F000000 != 0x90000000:
        return None
    return (address & ~0xFFF) + (_signed((word >> 3 & 0x1FFFFC) | (word >> 29 & 3), 21) << 12)


def _branch(word: int, address: int) -> CallInstruction | None:
    """The target of B or BL."""
    if word & 0x7C000000 != 0x14000000:
        return None
    return CallInstruction(address + 4 * _signed(word & 0x3FFFFFF, 26))


def _literal(word: int, address: int) -> int | None:
    """Return the address that a PC-relative load reads."""
    is_load = word & 0x3B000000 == 0x18000000
    return address + 4 * _signed(word >> 5 & 0x7FFFF, 19) if is_load else None


def _near(word: int, address: int) -> int | None:
    """The result of ADR, which linkers make of an ADRP and an ADD."""
    if word & 0x9F000000 != 0x10000000:
        return None
    return address + _signed((word >> 3 & 0x1FFFFC) | (word >> 29 & 3), 21)


def _page_offset(word: int) -> int | None:
    """The offset that ADD, or a load of 8 or 16 bytes, adds to a page."""
    scale = {0x244: 1, 0x3E5: 8, 0x3F5: 8, 0x0F7: 16}.get(word >> 22)
    return (word >> 10 & 0xFFF) * scale if scale else None


def steps(code: bytes, address: int) -> Iterator[CallInstruction | Constant]:
    pages: dict[int, int] = {}
    literals: dict[int, bytes] = {}
    for index, word in enumerate(_words(code)):
        here, register = address + 4 * index, word & 31
        if call := _branch(word, here):
            yield call
        elif (page := _page(word, here)) is not None:
            pages[register] = page
        elif (offset := _page_offset(word)) is not None and word >> 5 & 31 in pages:
            is_vector_load = bool(word >> 26 & 1)
            yield Constant(pages[word >> 5 & 31] + offset, is_piece=is_vector_load)
        elif (near := _near(word, here)) is not None:
            yield Constant(near)
        elif (literal := _literal(word, here)) is not None:
            yield Constant(literal, is_piece=bool(word >> 26 & 1))
        elif word & 0x5F800000 == 0x52800000:  # MOVZ and MOVK spell a literal 16 bits at a time
            start = literals.get(register, b"") if word & 0x20000000 else b""
            literals[register] = start[:6] + (word >> 5 & 0xFFFF).to_bytes(2, "little")
            if len(literals[register]) in (4, 8):
                yield Constant(literal=literals[register])


def calls(code: bytes, address: int) -> Iterator[CallInstruction]:
    return filter(None, (_branch(word, address + 4 * n) for n, word in enumerate(_words(code))))


def stub_slot(code: bytes, address: int) -> int | None:
    words = _words(code).tolist()
    if words[:1] == [0xD503245F]:  # BTI
        words, address = words[1:], address + 4
    if len(words) > 1 and words[0] == _NOP:  # Apple's linker needs no page for a slot nearby
        return _literal(words[1], address + 4) if words[1] & 31 == 16 else None
    # It loads from x16 into x17, or on macOS into x16.
    if len(words) < 2 or words[0] & 31 != 16 or words[1] & 0xFFC003FE != 0xF9400210:
        return None
    page = _page(words[0], address)
    return None if page is None else page + (_page_offset(words[1]) or 0)


def veneer_target(code: bytes, address: int) -> int | None:
    """A call reaches 128 MB. Beyond that it takes a second branch, or a jump through x16."""
    first, second, third, *_ = *_words(code), 0, 0, 0
    if first >> 26 == _B and (branch := _branch(first, address)):
        return branch.target
    page = _page(first, address)
    if page is None or (first & 31, second & 0xFFC003FF, third) != (16, _ADD_X16, _BR_X16):
        return None
    return page + (second >> 10 & 0xFFF)


def calls_passing(
    code: memoryview, address: int, targets: Set[int]
) -> Iterator[tuple[CallInstruction, int, int]]:
    words, offsets = _words(code), {target & 0xFFF for target in targets}
    for match in _ADD_X1.finditer(code, 0, 4 * len(words)):
        index, byte = divmod(match.start(), 4)
        if byte == 3 and words[index] >> 10 & 0xFFF in offsets:
            found = _call_around(words, index, address)
            if found and found[1] in targets:
                yield found
    for match in _ADR_X1.finditer(code, 0, 4 * len(words)):
        index, byte = divmod(match.start() - 4, 4)
        if not byte and _near(words[index], address + 4 * index) in targets:
            yield from filter(None, [_call_around(words, index, address)])


def _call_around(
    words: memoryview, index: int, address: int
) -> tuple[CallInstruction, int, int] | None:
    """Read the straight run of instructions around `add x1, …` or `adr x1, …` up to its call."""
    source, number = words[index] >> 5 & 31, None
    page: int | None = None
    for position in range(max(0, index - 8), min(len(words), index + 9)):
        word, here = words[position], address + 4 * position
        if call := _branch(word, here):
            if position > index:
                added = page if page is None else page + (words[index] >> 10 & 0xFFF)
                target = _near(words[index], address + 4 * index) or added
                return None if target is None or number is None else (call, target, number)
            number = None
        elif word & 0x7FE0001F == 0x52800002:  # mov w2, #number
            number = word >> 5 & 0xFFFF
        elif position < index and word & 31 == source:
            page = _page(word, here)
    return None
