"""x86-64, decoded by iced-x86, with the System V calling convention."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from abicheck.binary.model import WORD
from abicheck.isa.flow.processor import Disassembly
from abicheck.isa.flow.state import AbstractState, Convention, plus, use_as_number
from abicheck.isa.flow.values import IMAGE, ZERO, MaybeValue, merge

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 = range(12)
_GENERAL, _VECTORS = 16, 16
_IGNORED = _GENERAL + 2 * _VECTORS  # two more, which stand for every other register
CONVENTION = Convention(
    registers=_IGNORED + 2,
    arguments=(RDI, RSI, RDX, RCX, R8, R9),
    results=(RAX, RDX),
    clobbered=(RCX, RSI, RDI, R8, R9, R10, R11),
    stack_pointer=RSP,
    return_address_bytes=WORD,
    has_result_register=False,
    copies_go_by_address=False,
)
_LARGEST_COUNT = 4096  # no pointer is compared with a constant up to this, but for zero
_TABLE_DISTANCE, _MOST_CASES = 10, 512
_DYNAMIC_STACK = -(1 << 24)  # stands for the size of an `alloca`
_STRAIGHT = frozenset([FlowControl.NEXT, FlowControl.CALL, FlowControl.INDIRECT_CALL])
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_REGISTER, _MEMORY = OpKind.REGISTER, OpKind.MEMORY
_INFO = InstructionInfoFactory()
_width = cache(MemorySizeExt.size)


@cache
def _register(register: Any) -> tuple[int, int]:
    """Return a register's number in the model, and its width."""
    full, width = RegisterExt.full_register(register), RegisterExt.size(register)
    if RegisterExt.is_gpr64(full):
        return full - Register.RAX, width
    if RegisterExt.is_zmm(full) and full - Register.ZMM0 < _VECTORS:
        return _GENERAL + 2 * (full - Register.ZMM0), width
    return _IGNORED, 0


def decode(code: bytes, address: int, peek: Callable[[int, int], bytes]) -> Disassembly:
    instructions = list(Decoder(64, code, ip=address))
    rows = {each.ip: row for row, each in enumerate(instructions)}
    exits: dict[int, Sequence[int]] = {}
    for row, each in enumerate(instructions):
        if (flow := each.flow_control) in _STRAIGHT:
            continue
        if flow == FlowControl.CONDITIONAL_BRANCH:
            exits[row] = (each.near_branch_target, each.next_ip)
        elif flow == FlowControl.UNCONDITIONAL_BRANCH:
            exits[row] = (each.near_branch_target,)
        elif flow == FlowControl.INDIRECT_BRANCH:
            exits[row] = sorted(
                set(_cases(instructions[max(row - _TABLE_DISTANCE, 0) : row], rows, peek))
            )
        else:
            exits[row] = ()
    return Disassembly(instructions, rows, exits)


def _cases(
    before: list[Instruction], rows: dict[int, int], peek: Callable[[int, int], bytes]
) -> Iterator[int]:
    """A switch jumps by a table of distances from the table itself."""
    tables = [i for i in before if i.mnemonic == Mnemonic.LEA and i.memory_base == Register.RIP]
    for table in (each.memory_displacement for each in tables[-1:]):
        entries = peek(table, 4 * _MOST_CASES)
        for (distance,) in struct.iter_unpack("<i", entries[: len(entries) & ~3]):
            if table + distance not in rows:
                break
            yield table + distance


def execute(instructions: Sequence[Instruction], state: AbstractState) -> None:
    for each in instructions:
        _HANDLERS.get(each.mnemonic, _other)(each, state)
        if state.is_stopped:
            return


def _signed(number: int) -> int:
    return number - (1 << 64) if number >> 63 else number


def _place(each: Instruction, state: AbstractState) -> MaybeValue:
    base, index = each.memory_base, each.memory_index
    if base == Register.RIP:
        return IMAGE, each.memory_displacement
    value = state.read(_register(base)[0]) if base else None
    if index:
        state.read(_register(index)[0])
        return None
    return plus(value, _signed(each.memory_displacement))


def _source(each: Instruction, operand: int, state: AbstractState) -> MaybeValue:
    """The value of an operand that is no vector register."""
    kind = each.op_kind(operand)
    if kind == _REGISTER:
        register, width = _register(each.op_register(operand))
        value = state.read(register)
        if width == WORD or (value and value[0] is ZERO):
            return value
        if width == 4:  # a pointer's low byte is tested for alignment, but never its low half
            use_as_number(value)
        return None
    if kind == _MEMORY:
        return state.load(_place(each, state), _width(each.memory_size))
    return ZERO, _signed(each.immediate(operand))


def _move(each: Instruction, state: AbstractState) -> None:
    value = _source(each, 1, state)
    if each.op0_kind == _REGISTER:
        state.write(_register(each.op0_register)[0], value)
    else:
        state.store(_place(each, state), _width(each.memory_size), value)


def _move_if(each: Instruction, state: AbstractState) -> None:
    register, value = _register(each.op0_register)[0], _source(each, 1, state)
    state.registers[register] = merge(state.read(register), value)


def _load_address(each: Instruction, state: AbstractState) -> None:
    register, width = _register(each.op0_register)
    value = _place(each, state)
    if width != WORD:
        use_as_number(value)
        value = None
    elif each.memory_base == Register.RIP:
        value = state.address(each.memory_displacement)
    state.write(register, value)


def _add(each: Instruction, state: AbstractState) -> None:
    register, width = _register(each.op0_register)
    if width != WORD:
        return _other(each, state)
    value, amount = state.read(register), _source(each, 1, state)
    if amount and amount[0] is ZERO:
        value = plus(value, amount[1] if each.mnemonic == Mnemonic.ADD else -amount[1])
    else:
        value = plus(value, _DYNAMIC_STACK) if register == RSP else None
    state.registers[register], state.tested = value, None
    return None


def _mask(each: Instruction, state: AbstractState) -> None:
    stack = state.registers[RSP]
    if each.op0_register == Register.RSP and stack and each.op1_kind == OpKind.IMMEDIATE8TO64:
        state.registers[RSP] = stack[0], stack[1] & _signed(each.immediate(1))
    else:
        _other(each, state)


def _exclusive_or(each: Instruction, state: AbstractState) -> None:
    if each.op0_kind == each.op1_kind == _REGISTER and each.op0_register == each.op1_register:
        # Not `write`: a register is often cleared only to break a false dependency.
        state.registers[_register(each.op0_register)[0]] = (ZERO, 0)
    else:
        _other(each, state)


def _compare(each: Instruction, state: AbstractState) -> None:
    first, second = _source(each, 0, state), _source(each, 1, state)
    if second and second[0] is ZERO and 0 < second[1] <= _LARGEST_COUNT:
        use_as_number(first)
    state.tested = first if second == (ZERO, 0) else None


def _test(each: Instruction, state: AbstractState) -> None:
    first, second = _source(each, 0, state), _source(each, 1, state)
    state.tested = first if first == second else None


def _branch(each: Instruction, state: AbstractState) -> None:
    if each.mnemonic in (Mnemonic.JE, Mnemonic.JNE):
        state.null_edge = int(each.mnemonic == Mnemonic.JNE)


def _push(each: Instruction, state: AbstractState) -> None:
    value = _source(each, 0, state)
    top = state.registers[RSP] = plus(state.registers[RSP], -WORD)
    state.store(top, WORD, value)


def _pop(each: Instruction, state: AbstractState) -> None:
    top = state.registers[RSP]
    state.registers[_register(each.op0_register)[0]] = state.word_at(top)
    state.registers[RSP] = plus(top, WORD)


def _leave(each: Instruction, state: AbstractState) -> None:
    state.registers[RSP] = plus(state.registers[RBP], WORD)


def _target(each: Instruction, state: AbstractState) -> MaybeValue:
    if each.op0_kind in (_REGISTER, _MEMORY):
        return _source(each, 0, state)
    return IMAGE, each.near_branch_target


def _words(each: Instruction, operand: int, state: AbstractState) -> tuple[MaybeValue, MaybeValue]:
    """The low two of any operand. Compilers move pairs of pointers through vector registers."""
    if each.op_kind(operand) == _MEMORY:
        place, width = _place(each, state), _width(each.memory_size)
        return state.load(place, width), state.word_at(plus(place, WORD)) if width > WORD else None
    register = _register(each.op_register(operand))[0]
    if register < _GENERAL:
        return _source(each, operand, state), None
    return state.registers[register], state.registers[register + 1]


def _set_words(each: Instruction, state: AbstractState, low: MaybeValue, high: MaybeValue) -> None:
    if each.op0_kind == _MEMORY:
        width = _width(each.memory_size)
        state.store(_place(each, state), width, *(low, high)[: width // WORD])
    elif (register := _register(each.op0_register)[0]) < _GENERAL:
        state.registers[register] = low
    elif register < _IGNORED:
        state.registers[register : register + 2] = low, high


def _move_vector(each: Instruction, state: AbstractState) -> None:
    _set_words(each, state, *_words(each, 1, state))


def _pair(each: Instruction, state: AbstractState) -> None:
    """Joins two low words. The AVX forms have an operand more, and PINSRQ says which word."""
    is_insert = each.mnemonic in (Mnemonic.PINSRQ, Mnemonic.VPINSRQ)
    last = each.op_count - 1 - is_insert
    if each.op0_kind == _MEMORY:
        _set_words(each, state, _words(each, 1, state)[1], None)
    elif is_insert and not each.immediate(last + 1):
        _other(each, state)
    else:
        _set_words(each, state, _words(each, last - 1, state)[0], _words(each, last, state)[0])


def _other(each: Instruction, state: AbstractState) -> None:
    """Whatever it writes becomes unknown."""
    info, registers = _INFO.info(each), state.registers
    state.tested = None if each.rflags_modified else state.tested
    for operand in range(each.op_count):
        kind, access = each.op_kind(operand), info.op_access(operand)
        if kind == _MEMORY and access != OpAccess.NO_MEM_ACCESS:
            place, width = _place(each, state), _width(each.memory_size)
            if access != OpAccess.WRITE:
                state.load(place, width)
            if access in _WRITES:
                state.store(place, width)
    for used in info.used_registers():
        register, width = _register(used.register)
        value = state.read(register)
        if width == 4 and used.access in (OpAccess.READ, OpAccess.READ_WRITE):
            use_as_number(value)
        if used.access in _WRITES and register != RSP:
            registers[register] = None
            if register >= _GENERAL:
                registers[register + 1] = None


def _handlers() -> dict[int, Callable[[Instruction, AbstractState], object]]:
    conditions = "A AE B BE E G GE L LE NE NO NP NS O P S".split()
    vectors = "MOVAPS MOVUPS MOVAPD MOVUPD MOVDQA MOVDQU MOVQ".split()
    pairs = "PUNPCKLQDQ MOVLHPS MOVHPS PINSRQ UNPCKLPD".split()
    groups: list[tuple[list[str], Callable[[Instruction, AbstractState], object]]] = [
        (["MOV", "MOVZX", "MOVSX", "MOVSXD"], _move),
        ([f"CMOV{condition}" for condition in conditions], _move_if),
        (["LEA"], _load_address),
        (["ADD", "SUB"], _add),
        (["AND"], _mask),
        (["XOR"], _exclusive_or),
        (["CMP"], _compare),
        (["TEST"], _test),
        (["PUSH"], _push),
        (["POP"], _pop),
        (["LEAVE"], _leave),
        (["CALL"], lambda each, state: state.hooks.call(state, _target(each, state))),
        (["JMP"], lambda each, state: state.hooks.jump(state, _target(each, state))),
        (["RET"], lambda each, state: state.hooks.leave(state)),
        ([*vectors, *(f"V{name}" for name in vectors)], _move_vector),
        ([*pairs, *(f"V{name}" for name in pairs)], _pair),
        ([f"J{condition}" for condition in conditions], _branch),
        (["NOP", "ENDBR64"], lambda *_: None),
    ]
    return {getattr(Mnemonic, name): handler for names, handler in groups for name in names}


_HANDLERS = _handlers()
