"""Parses the operands of an x86-64 instruction, from Capstone's text in Intel's syntax.

Its structured operands take ten times as long to reach.
"""

import re
from functools import lru_cache
from typing import NamedTuple

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 = range(12)
GENERAL, _VECTORS = 16, 16
IGNORED = GENERAL + 2 * _VECTORS  # this and the next stand for every other register
REGISTERS = IGNORED + 2

_MEMORY = re.compile(r"(?:(\w+) ptr )?(\w+:)?\[(.*?)\]")
_NUMBER = re.compile(r"-?(0x[0-9a-f]+|\d+)")
_WIDTHS = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "tbyte": 10, "xword": 10,
           "xmmword": 16, "ymmword": 32, "zmmword": 64}  # fmt: skip


class Register(NamedTuple):
    number: int  # in the model, where a vector register has two
    width: int


class Immediate(NamedTuple):
    number: int


class Memory(NamedTuple):
    width: int
    base: int | None = None  # None unless the address is just this register plus `displacement`
    displacement: int = 0
    used: tuple[int, ...] = ()  # every register in the address
    is_in_image: bool = False  # `displacement` is then an address in the library


Operand = Register | Immediate | Memory


def _register_names() -> dict[str, Register]:
    names = {}
    for number, stem in enumerate("ax cx dx bx sp bp si di".split()):
        names[f"r{stem}"] = Register(number, 8)
        names[f"e{stem}"] = Register(number, 4)
        names[stem] = Register(number, 2)
        for byte in (f"{stem[0]}l", f"{stem[0]}h") if stem.endswith("x") else (f"{stem}l",):
            names[byte] = Register(number, 1)
    for number in range(R8, GENERAL):
        for suffix, width in (("", 8), ("d", 4), ("w", 2), ("b", 1)):
            names[f"r{number}{suffix}"] = Register(number, width)
    for number in range(_VECTORS):
        for letter, width in (("x", 16), ("y", 32), ("z", 64)):
            names[f"{letter}mm{number}"] = Register(GENERAL + 2 * number, width)
    return names


_REGISTER_NAMES = _register_names()


def parse_operands(text: str, next_address: int) -> list[Operand]:
    """`next_address` is that of the following instruction, which `rip` holds."""
    operands = []
    for part in text.split(", ") if text else ():
        operand = _operand(part)
        if isinstance(operand, Memory) and operand.is_in_image:
            operand = operand._replace(displacement=next_address + operand.displacement)
        operands.append(operand)
    return operands


@lru_cache(maxsize=1 << 13)
def _operand(text: str) -> Operand:
    if memory := _MEMORY.match(text):
        size, segment, address = memory.groups()
        return _memory(_WIDTHS.get(size, 0), address, is_thread_local=bool(segment))
    if _NUMBER.fullmatch(text):
        number = int(text, 0)
        return Immediate(number - (1 << 64) if number >= 1 << 63 else number)
    name = text.partition(" ")[0]  # a mask may follow
    return _REGISTER_NAMES.get(name, Register(IGNORED, 0))


def _memory(width: int, address: str, is_thread_local: bool) -> Memory:
    displacement, used = 0, []
    for term in address.replace(" - ", " + -").split(" + "):
        name = term.partition("*")[0]
        if _NUMBER.fullmatch(term):
            displacement = int(term, 0)
        elif name in _REGISTER_NAMES:
            used.append(_REGISTER_NAMES[name].number)
    if address.startswith("rip"):
        return Memory(width, displacement=displacement, is_in_image=True)
    is_plain = len(used) == 1 and "*" not in address and not is_thread_local
    return Memory(width, used[0] if is_plain else None, displacement, tuple(used))
