"""AArch64, decoded by Capstone, with the standard calling convention.

Capstone's text is parsed, because its structured operands take ten times as long to reach.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from capstone import CS_ARCH_ARM64, CS_MODE_ARM, Cs

from abicheck.binary.model import WORD
from abicheck.isa.flow.processor import Disassembly
from abicheck.isa.flow.state import AbstractState, Convention, plus, use_as_number
from abicheck.isa.flow.values import IMAGE, ZERO, MaybeValue, merge

_SP, _GENERAL, _VECTORS = 31, 32, 32
CONVENTION = Convention(
    registers=_GENERAL + 2 * _VECTORS,
    arguments=tuple(range(9)),
    results=(0, 1),
    clobbered=tuple(range(2, 18)),
    stack_pointer=_SP,
    return_address_bytes=0,
    has_result_register=True,
    copies_go_by_address=True,
)
_LARGEST_COUNT = 4096  # no pointer is compared with a constant up to this, but for zero
_DYNAMIC_STACK = -(1 << 24)  # stands for the size of an `alloca`
_WIDTHS = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16, "v": 16}
_OPERAND = re.compile(r"\[[^\]]*\]!?|\{[^}]*\}(?:\[\d+\])?|[^,\s][^,]*")
_REGISTER = re.compile(r"([xwbhsdqv])(\d+)(\.\w+)?(\[\d+\])?")
_TRANSFER = re.compile(r"(ld|st)(?:u|a|l|ap|n)?(r|p)s?([bhw]?)")
_CONDITIONAL = re.compile(r"b\.\w+|cbn?z|tbn?z")
_READS_ONLY = re.compile(r"b\.|cbn?z|tbn?z|tst|f?ccm|cmn|fcmp|st|prfm|nop|bti|hint|paci|auti|dmb")
_DECODER = Cs(CS_ARCH_ARM64, CS_MODE_ARM)
_DECODER.skipdata = True


class Operand(NamedTuple):
    register: int | None = None  # the base, if it is in memory
    width: int = 0
    number: int | None = None  # an immediate, or the displacement
    scaled: int | None = None
    is_memory: bool = False
    writes_back: bool = False
    is_shift: bool = False


Handler = Callable[[str, Sequence[Operand], AbstractState], object]
Instruction = tuple[Handler, str, tuple[Operand, ...]]


@lru_cache(maxsize=1 << 14)
def _operand(text: str) -> Operand:
    if text.startswith("["):
        base, *rest = map(_operand, text.strip("[]!").split(", "))
        step = rest[0] if rest else Operand(number=0)
        return Operand(base.register, 0, step.number, step.register, True, text.endswith("!"))
    if text in ("xzr", "wzr"):
        return Operand(width=_WIDTHS[text[0]], number=0)
    if text == "sp":
        return Operand(_SP, WORD)
    if match := _REGISTER.fullmatch(text):
        kind, number = match[1], int(match[2])
        if kind in "xw":
            return Operand(number, _WIDTHS[kind])
        if match[3] == ".d" and match[4]:
            return Operand(_GENERAL + 2 * number + (match[4] == "[1]"), WORD)
        return Operand(_GENERAL + 2 * number, _WIDTHS[kind])
    if match := re.fullmatch(r"(lsl )?#(-?(?:0x[0-9a-f]+|\d+))", text):
        return Operand(number=int(match[2], 0), is_shift=bool(match[1]))
    return Operand()


@lru_cache(maxsize=1 << 16)
def _instruction(name: str, text: str) -> Instruction:
    handler = _transfer if _TRANSFER.fullmatch(name) else _HANDLERS.get(name, _other)
    return handler, name, tuple(map(_operand, _OPERAND.findall(text)))


def decode(code: bytes, address: int, peek: Callable[[int, int], bytes]) -> Disassembly:
    instructions, rows = [], {}
    exits: dict[int, Sequence[int]] = {}
    for row, (here, size, name, text) in enumerate(_DECODER.disasm_lite(code, address)):
        rows[here] = row
        instructions.append(each := _instruction(name, text))
        if name == "b":
            exits[row] = (each[2][-1].number or 0,)
        elif _CONDITIONAL.fullmatch(name):
            exits[row] = (each[2][-1].number or 0, here + size)
        elif name in ("ret", "br", "brk", "udf", ".byte"):
            exits[row] = ()
    return Disassembly(instructions, rows, exits)


def execute(instructions: Sequence[Instruction], state: AbstractState) -> None:
    for handler, name, operands in instructions:
        handler(name, operands, state)
        if state.is_stopped:
            return


def _value(operand: Operand, state: AbstractState) -> MaybeValue:
    if operand.register is None:
        return None if operand.number is None else (ZERO, operand.number)
    value = state.read(operand.register)
    if operand.width >= WORD or (value and value[0] is ZERO):
        return value
    if operand.register < _GENERAL:
        use_as_number(value)
    return None


def _words(operand: Operand, state: AbstractState) -> tuple[MaybeValue, ...]:
    if operand.register is not None and operand.width > WORD:
        return tuple(state.registers[operand.register : operand.register + 2])
    return (_value(operand, state),)


def _set(operand: Operand, state: AbstractState, low: MaybeValue, high: MaybeValue = None) -> None:
    if operand.register is not None:
        state.write(operand.register, low)
        if operand.width > WORD:
            state.registers[operand.register + 1] = high


def _transfer(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    """A load or a store of one or two registers, which may also step its base."""
    kind = _TRANSFER.fullmatch(name)
    at = next((n for n, operand in enumerate(operands) if operand.is_memory), None)
    if not kind or at is None or (base := operands[at].register) is None:
        return _other(name, operands, state)
    memory, after = operands[at], operands[at + 1 :]
    place = None if memory.number is None else plus(state.read(base), memory.number)
    for register in (base, memory.scaled or base):
        state.read(register)
    stepped = plus(place, after[0].number or 0) if after else place
    for operand in operands[:at]:
        width = _WIDTHS[kind[3]] if kind[3] else operand.width
        if kind[1] == "st":
            state.store(place, width, *_words(operand, state))
        else:
            high = state.word_at(plus(place, WORD)) if width > WORD else None
            _set(operand, state, state.load(place, width), high)
            if at > 1 and operand.register is not None:  # the other of a pair may be of no use
                state.read(operand.register)
        place = plus(place, width)
    if after or memory.writes_back:
        state.registers[base] = stepped
    return None


def _move(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    _set(operands[0], state, *_words(operands[1], state))


def _page(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    address = operands[1].number or 0
    _set(operands[0], state, state.address(address) if name == "adr" else (IMAGE, address))


def _add(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    result, first, second, *rest = operands
    value, amount = _value(first, state), _value(second, state)
    if amount and amount[0] is ZERO and result.width == WORD and all(x.is_shift for x in rest):
        number = amount[1] << (rest[0].number or 0 if rest else 0)
        value = plus(value, number if name == "add" else -number)
        if value and value[0] is IMAGE:
            value = state.address(value[1])
    else:
        value = plus(value, _DYNAMIC_STACK) if first.register == _SP else None
    _set(result, state, value)


def _mask(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    if operands[0].register == _SP:  # aligning the stack leaves it the stack
        state.registers[_SP] = _value(operands[1], state)
    else:
        _other(name, operands, state)


def _select(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    _set(operands[0], state, merge(*(_value(operand, state) for operand in operands[1:3])))


def _compare(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    first, second = _value(operands[0], state), _value(operands[1], state)
    if second and second[0] is ZERO and 0 < second[1] <= _LARGEST_COUNT:
        use_as_number(first)
    state.tested = first if second == (ZERO, 0) else None


def _branch(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    if name.startswith("cb"):
        state.tested = _value(operands[0], state)
    state.null_edge = int(name in ("cbnz", "b.ne"))


def _target(operand: Operand, state: AbstractState) -> MaybeValue:
    return (IMAGE, operand.number or 0) if operand.register is None else _value(operand, state)


def _other(name: str, operands: Sequence[Operand], state: AbstractState) -> None:
    """Whatever it writes becomes unknown."""
    state.tested = None
    written = 0 if _READS_ONLY.match(name) else 1
    for operand in operands[written:]:
        if operand.register is not None:
            _value(operand, state)
    for operand in operands[:written]:
        if operand.register is not None and operand.register != _SP:
            _set(operand, state, None)
            state.read(operand.register)


_HANDLERS: dict[str, Handler] = {
    "mov": _move,
    "fmov": _move,
    "adr": _page,
    "adrp": _page,
    "add": _add,
    "sub": _add,
    "and": _mask,
    "csel": _select,
    "cmp": _compare,
    **dict.fromkeys(["cbz", "cbnz", "b.eq", "b.ne"], _branch),
    "bl": lambda _, operands, state: state.hooks.call(state, _target(operands[0], state)),
    "b": lambda _, operands, state: state.hooks.jump(state, _target(operands[0], state)),
    "ret": lambda _, operands, state: state.hooks.leave(state),
}
_HANDLERS |= {"blr": _HANDLERS["bl"], "br": _HANDLERS["b"]}
