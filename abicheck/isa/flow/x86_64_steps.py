"""What each x86-64 instruction does to the abstract state.

An instruction's operands are examined once, to make a step. Most instructions recur, and reuse it.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from iced_x86 import (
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
from abicheck.isa.flow.state import AbstractState, plus, use_as_number
from abicheck.isa.flow.values import IMAGE, ZERO, MaybeValue, merge

Step = Callable[[AbstractState], object]
Operand = Callable[[AbstractState], MaybeValue]
Words = tuple[MaybeValue, MaybeValue]

RSP, RBP = 4, 5
_GENERAL, _VECTORS = 16, 16
_IGNORED = _GENERAL + 2 * _VECTORS  # two more, which stand for every other register
REGISTERS = _IGNORED + 2
_LARGEST_COUNT = 4096  # no pointer is compared with a constant up to this, but for zero
_DYNAMIC_STACK = -(1 << 24)  # stands for the size of an `alloca`
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_REGISTER, _MEMORY = OpKind.REGISTER, OpKind.MEMORY
_INFO = InstructionInfoFactory()
_width = cache(MemorySizeExt.size)


@lru_cache(maxsize=1 << 13)
def step_for(each: Instruction) -> Step:
    """Instructions compare equal wherever they are, unless they name an address."""
    return _MAKERS.get(each.mnemonic, _other)(each)


@cache
def _register(register: Any) -> tuple[int, int]:
    """Return a register's number in the model, and its width."""
    full, width = RegisterExt.full_register(register), RegisterExt.size(register)
    if RegisterExt.is_gpr64(full):
        return full - Register.RAX, width
    if RegisterExt.is_zmm(full) and full - Register.ZMM0 < _VECTORS:
        return _GENERAL + 2 * (full - Register.ZMM0), width
    return _IGNORED, 0


def _signed(number: int) -> int:
    return number - (1 << 64) if number >> 63 else number


def _always(value: MaybeValue) -> Operand:
    return lambda state: value


def _place(each: Instruction) -> Operand:
    """The address of its operand in memory."""
    if each.memory_base == Register.RIP:
        return _always((IMAGE, each.memory_displacement))
    if each.memory_index or not each.memory_base:
        used = [_register(x)[0] for x in (each.memory_base, each.memory_index) if x]
        return lambda state: state.given.difference_update(used)
    base, amount = _register(each.memory_base)[0], _signed(each.memory_displacement)

    def place(state: AbstractState) -> MaybeValue:
        state.given.discard(base)
        return plus(state.registers[base], amount) if amount else state.registers[base]

    return place


@cache
def _in_register(register: int, width: int) -> Operand:
    def whole(state: AbstractState) -> MaybeValue:
        state.given.discard(register)
        return state.registers[register]

    def part(state: AbstractState) -> MaybeValue:
        value = state.read(register)
        if value is None or value[0] is ZERO:
            return value
        if width == 4:  # a pointer's low byte is tested for alignment, but never its low half
            use_as_number(value)
        return None

    return whole if width == WORD else part


def _source(each: Instruction, operand: int) -> Operand:
    """The value of an operand that is no vector register."""
    kind = each.op_kind(operand)
    if kind == _REGISTER:
        return _in_register(*_register(each.op_register(operand)))
    if kind == _MEMORY:
        place, width = _place(each), _width(each.memory_size)
        return lambda state: state.load(place(state), width)
    return _always((ZERO, _signed(each.immediate(operand))))


def _into_register(register: int, source: Operand) -> Step:
    def step(state: AbstractState) -> None:
        state.registers[register] = source(state)
        state.given.add(register)

    return step


def _move(each: Instruction) -> Step:
    source = _source(each, 1)
    if each.op0_kind == _REGISTER:
        return _into_register(_register(each.op0_register)[0], source)
    place, width = _place(each), _width(each.memory_size)
    return lambda state: state.store(place(state), width, source(state))


def _move_if(each: Instruction) -> Step:
    register, source = _register(each.op0_register)[0], _source(each, 1)

    def step(state: AbstractState) -> None:
        value = source(state)
        state.registers[register] = merge(state.read(register), value)

    return step


def _load_address(each: Instruction) -> Step:
    (register, width), place = _register(each.op0_register), _place(each)
    if width != WORD:
        return _into_register(register, lambda state: use_as_number(place(state)))
    if each.memory_base == Register.RIP:
        address = each.memory_displacement
        return _into_register(register, lambda state: state.address(address))
    return _into_register(register, place)


def _add(each: Instruction) -> Step:
    register, width = _register(each.op0_register)
    if width != WORD:
        return _other(each)
    source, sign = _source(each, 1), 1 if each.mnemonic == Mnemonic.ADD else -1

    def step(state: AbstractState) -> None:
        value, amount = state.read(register), source(state)
        if amount and amount[0] is ZERO:
            value = plus(value, sign * amount[1])
        else:
            value = plus(value, _DYNAMIC_STACK) if register == RSP else None
        state.registers[register], state.tested = value, None

    return step


def _mask(each: Instruction) -> Step:
    otherwise = _other(each)
    if each.op0_register != Register.RSP or each.op1_kind != OpKind.IMMEDIATE8TO64:
        return otherwise
    mask = _signed(each.immediate(1))

    def step(state: AbstractState) -> None:
        if stack := state.registers[RSP]:
            state.registers[RSP] = stack[0], stack[1] & mask
        else:
            otherwise(state)

    return step


def _exclusive_or(each: Instruction) -> Step:
    if not (each.op0_kind == each.op1_kind == _REGISTER and each.op0_register == each.op1_register):
        return _other(each)
    register = _register(each.op0_register)[0]

    def step(state: AbstractState) -> None:
        # It is not `given`: a register is often cleared only to break a false dependency.
        state.registers[register] = (ZERO, 0)

    return step


def _compare(each: Instruction) -> Step:
    left, right = _source(each, 0), _source(each, 1)

    def step(state: AbstractState) -> None:
        first, second = left(state), right(state)
        if second and second[0] is ZERO and 0 < second[1] <= _LARGEST_COUNT:
            use_as_number(first)
        state.tested = first if second == (ZERO, 0) else None

    return step


def _test(each: Instruction) -> Step:
    left, right = _source(each, 0), _source(each, 1)

    def step(state: AbstractState) -> None:
        first = left(state)
        state.tested = first if first == right(state) else None

    return step


def _null_if_taken(state: AbstractState) -> None:
    state.null_edge = 0


def _null_if_not_taken(state: AbstractState) -> None:
    state.null_edge = 1


def _nothing(state: AbstractState) -> None:
    pass


def _push(each: Instruction) -> Step:
    source = _source(each, 0)

    def step(state: AbstractState) -> None:
        value = source(state)
        top = state.registers[RSP] = plus(state.registers[RSP], -WORD)
        state.store(top, WORD, value)

    return step


def _pop(each: Instruction) -> Step:
    register = _register(each.op0_register)[0]

    def step(state: AbstractState) -> None:
        top = state.registers[RSP]
        state.registers[register] = state.word_at(top)
        state.registers[RSP] = plus(top, WORD)

    return step


def _leave(state: AbstractState) -> None:
    state.registers[RSP] = plus(state.registers[RBP], WORD)


def _target(each: Instruction) -> Operand:
    if each.op0_kind in (_REGISTER, _MEMORY):
        return _source(each, 0)
    return _always((IMAGE, each.near_branch_target))


def _call(each: Instruction) -> Step:
    target = _target(each)
    return lambda state: state.hooks.call(state, target(state))


def _jump(each: Instruction) -> Step:
    target = _target(each)
    return lambda state: state.hooks.jump(state, target(state))


def _words(each: Instruction, operand: int) -> Callable[[AbstractState], Words]:
    """The low two of any operand. Compilers move pairs of pointers through vector registers."""
    if each.op_kind(operand) == _MEMORY:
        place, width = _place(each), _width(each.memory_size)

        def loaded(state: AbstractState) -> Words:
            at = place(state)
            return state.load(at, width), state.word_at(plus(at, WORD)) if width > WORD else None

        return loaded
    register = _register(each.op_register(operand))[0]
    if register < _GENERAL:
        source = _source(each, operand)
        return lambda state: (source(state), None)
    return lambda state: (state.registers[register], state.registers[register + 1])


def _set_words(each: Instruction, source: Callable[[AbstractState], Words]) -> Step:
    if each.op0_kind == _MEMORY:
        place, width = _place(each), _width(each.memory_size)
        return lambda state: state.store(place(state), width, *source(state)[: width // WORD])
    register = _register(each.op0_register)[0]
    count = 1 if register < _GENERAL else 2 if register < _IGNORED else 0

    def step(state: AbstractState) -> None:
        state.registers[register : register + count] = source(state)[:count]

    return step


def _pair(each: Instruction) -> Step:
    """Joins two low words. The AVX forms have an operand more, and PINSRQ says which word."""
    is_insert = each.mnemonic in (Mnemonic.PINSRQ, Mnemonic.VPINSRQ)
    last = each.op_count - 1 - is_insert
    if each.op0_kind == _MEMORY:
        source = _words(each, 1)
        return _set_words(each, lambda state: (source(state)[1], None))
    if is_insert and not each.immediate(last + 1):
        return _other(each)
    low, high = _words(each, last - 1), _words(each, last)
    return _set_words(each, lambda state: (low(state)[0], high(state)[0]))


def _other(each: Instruction) -> Step:
    """Whatever it writes becomes unknown."""
    info, sets_flags = _INFO.info(each), bool(each.rflags_modified)
    operands = (n for n in range(each.op_count) if each.op_kind(n) == _MEMORY)
    accesses = [x for x in map(info.op_access, operands) if x != OpAccess.NO_MEM_ACCESS]
    place, size = _place(each) if accesses else _always(None), _width(each.memory_size)
    effects = []
    for used in info.used_registers():
        (register, width), access = _register(used.register), used.access
        is_number = width == 4 and access in (OpAccess.READ, OpAccess.READ_WRITE)
        effects.append((register, is_number, access in _WRITES and register != RSP))

    def step(state: AbstractState) -> None:
        registers = state.registers
        if sets_flags:
            state.tested = None
        for access in accesses:
            at = place(state)
            if access != OpAccess.WRITE:
                state.load(at, size)
            if access in _WRITES:
                state.store(at, size)
        for register, is_number, is_written in effects:
            state.given.discard(register)
            if is_number:
                use_as_number(registers[register])
            if is_written:
                registers[register] = None
                if register >= _GENERAL:
                    registers[register + 1] = None

    return step


def _makers() -> dict[int, Callable[[Instruction], Step]]:
    conditions = "A AE B BE E G GE L LE NE NO NP NS O P S".split()
    vectors = "MOVAPS MOVUPS MOVAPD MOVUPD MOVDQA MOVDQU MOVQ".split()
    pairs = "PUNPCKLQDQ MOVLHPS MOVHPS PINSRQ UNPCKLPD".split()
    groups: list[tuple[list[str], Callable[[Instruction], Step]]] = [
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
        (["LEAVE"], lambda each: _leave),
        (["CALL"], _call),
        (["JMP"], _jump),
        (["RET"], lambda each: lambda state: state.hooks.leave(state)),
        ([*vectors, *(f"V{x}" for x in vectors)], lambda each: _set_words(each, _words(each, 1))),
        ([*pairs, *(f"V{name}" for name in pairs)], _pair),
        (["NOP", "ENDBR64", *(f"J{condition}" for condition in conditions)], lambda each: _nothing),
        (["JE"], lambda each: _null_if_taken),
        (["JNE"], lambda each: _null_if_not_taken),
    ]
    return {getattr(Mnemonic, name): maker for names, maker in groups for name in names}


_MAKERS = _makers()
