"""Reads one function: every block once, in an order that lets paths meet."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Protocol, TypeGuard

from abicheck.binary.model import WORD, Binary
from abicheck.isa.code import Code
from abicheck.isa.flow.closures import Closure, ClosureFinder
from abicheck.isa.flow.escapes import Escapes
from abicheck.isa.flow.indirect_calls import IndirectCalls
from abicheck.isa.flow.objects import MemberStores
from abicheck.isa.flow.processor import Processor, blocks_in_order
from abicheck.isa.flow.state import STACK_ARGUMENTS, AbstractState
from abicheck.isa.flow.summary import FunctionSummary, apply, bind, bind_captures, root_of
from abicheck.isa.flow.values import (
    IMAGE,
    UNSET,
    ZERO,
    Allocation,
    CallSite,
    ConstantBase,
    Frame,
    MaybeValue,
    Node,
    Parameter,
    Value,
    merge,
)

_NEVER_RETURNS = re.compile(
    r"abort|_?exit|__stack_chk_fail|__assert_fail|_Unwind_Resume|_ZSt9terminatev|_ZSt\d+__throw_"
    r"|__cxa_(re)?throw|__cxa_bad_|_ZN.*LogMessageFatalD|_ZN4absl.*(Throw|5Crash)"
)
_OPERATOR_NEW, _DYNAMIC_CAST = ("_Znwm", "_ZnwmRKSt9nothrow_t"), "__dynamic_cast"
# The position of the callback among each one's arguments, and its first parameter that is handed on
_CALLS_BACK = {"pthread_create": (2, 0), "GOMP_parallel": (0, 0), "__kmpc_fork_call": (2, 2)}
_MOST_STORES = 32
_NONE_ON_THE_STACK = [None] * STACK_ARGUMENTS


class Program(Protocol):
    """The library around a function: what it can be asked, and where results are gathered."""

    binary: Binary
    code: Code
    processor: Processor
    objects: MemberStores
    escapes: Escapes
    indirect_calls: IndirectCalls
    closure_finder: ClosureFinder
    closures: list[tuple[str, int | None, Closure]]  # each after its callee's symbol and address
    summaries: dict[int, FunctionSummary | None]
    calls: list[CallSite]
    allocations: list[Allocation]
    pending: list[tuple[int, int]]  # functions yet to be read, each with its credit
    type_at: Callable[[Value], str]
    callee_at: Callable[[int], tuple[str, int | None]]
    pointer_at: Callable[[int], MaybeValue]

    def summary(self, address: int, credit: int, depth: int) -> FunctionSummary | None:
        """Return the summary of the function at an address, or None if it is not followed."""


class FunctionAnalyzer:
    """Runs one function on abstract values, and handles its calls, jumps and returns."""

    def __init__(self, program: Program, address: int, size: int, credit: int, depth: int) -> None:
        self._program, self._convention = program, program.processor.CONVENTION
        self._addresses, self._credit, self._depth = range(address, address + size), credit, depth
        self._summary = FunctionSummary(
            [Parameter() for _ in range(len(self._convention.arguments) + STACK_ARGUMENTS)]
        )
        self._entry_stack: Value = (Frame(), 0)
        self.escapes = program.escapes

    def read(self) -> FunctionSummary:
        """Decode the function, run each of its basic blocks once, and return its summary."""
        program, start = self._program, self._addresses.start
        code = program.binary.peek(start, len(self._addresses))
        listing = program.processor.decode(code, start, program.binary.peek)
        waiting = {0: self._entry_state()}  # by a block's first row, the state on entering it
        blocks = blocks_in_order(listing)
        ahead = {first for first, _, _ in blocks}
        for first, end, successors in blocks:
            ahead.remove(first)
            state = waiting.pop(first, None)
            if not state:
                continue
            program.processor.execute(listing.instructions[first:end], state)
            if state.stored:
                self._note_objects(state.stored, state)
            if state.is_stopped:
                continue
            for edge, row in enumerate(successors):
                if row in waiting:
                    waiting[row].join(state.along(edge, is_copy=False))
                elif row in ahead:
                    waiting[row] = state.along(edge, is_copy=edge < len(successors) - 1)
        return self._summary

    def _entry_state(self) -> AbstractState:
        """Return the state on entry, with each parameter in its register or stack slot."""
        convention = self._convention
        registers: list[MaybeValue] = [None] * convention.registers
        registers[convention.stack_pointer] = self._entry_stack
        in_registers = len(convention.arguments)
        parameters = [(node, 0) for node in self._summary.parameters]
        for register, value in zip(convention.arguments, parameters[:in_registers], strict=True):
            registers[register] = value
        slots = _stack_slots(self._entry_stack, convention.return_address_bytes)
        memory = dict(zip(slots, parameters[in_registers:], strict=True))
        return AbstractState(self, registers, memory, "")

    def constant(self, state: AbstractState, value: Value) -> None:
        """Queue a function whose address is taken, or note the type whose typeinfo's is."""
        program = self._program
        if value[0] is IMAGE and program.code.function_size(value[1]):
            if value[1] not in program.summaries:
                program.pending.append((value[1], self._credit))
        else:
            state.mention = program.type_at(value) or state.mention

    def pass_constant(self, address: int, parameter: Node) -> None:
        """Note that a parameter may be a function's address, if it is given one."""
        if self._program.code.function_size(address):
            self._program.indirect_calls.functions.append((parameter, address))

    def pointer_at(self, address: int) -> MaybeValue:
        """Return the pointer that the loader writes at an address in the library, if any."""
        return self._program.pointer_at(address)

    def jump(self, state: AbstractState, target: MaybeValue) -> None:
        """Treat a jump out of the function as a tail call, and ignore a jump within it."""
        if target and target[0] is IMAGE and target[1] in self._addresses:
            return
        # With a frame still on the stack, it goes to a part that the compiler moved out as cold.
        if state.registers[self._convention.stack_pointer] == self._entry_stack:
            self.call(state, target)
            if not state.is_stopped:
                self.leave(state)
        else:
            self._summary.returns = True

    def leave(self, state: AbstractState) -> None:
        """Add one return's result, and the stores that its caller can see, to the summary."""
        summary = self._summary
        result = state.registers[self._convention.results[0]]
        if summary.result:
            result = merge(summary.result, result)
        summary.result = result
        summary.returns = True
        summary.mention = summary.mention or state.mention
        off_the_stack = [place for place in state.memory if not isinstance(place[0], Frame)]
        self._note_objects(off_the_stack, state)
        handed_back = {result[0]} if result else set()
        for place in off_the_stack:
            if root_of(place[0]) in summary.parameters:
                self._note_store(place, state.memory[place])
                handed_back.add(state.memory[place][0])
        for place in off_the_stack:
            value = state.memory[place]
            is_in_new_object = isinstance(place[0], Allocation) and place[0] in handed_back
            if is_in_new_object and not isinstance(value[0], ConstantBase):
                self._note_store(place, value)

    def _note_store(self, place: Value, value: Value) -> None:
        """Add a store that the caller can see to the summary. One too many loses its value."""
        stores = self._summary.stores
        if place in stores or len(stores) < _MOST_STORES:
            stores[place] = merge(stores.get(place), value) or value
        elif isinstance(place[0], Parameter):
            self.escapes.note_store(None, value)

    def call(self, state: AbstractState, target: MaybeValue) -> None:
        """Apply a call to the state: the callee's effect, its result and clobbered registers."""
        symbol, address = self._callee(target)
        convention, registers = self._convention, state.registers
        arguments = [registers[register] for register in convention.arguments]
        if stored := state.stored:
            for slot in _stack_slots(registers[convention.stack_pointer] or UNSET, 0):
                if slot in stored:
                    arguments.append(state.memory.get(slot))
                else:
                    arguments.append(None)
        else:
            arguments += _NONE_ON_THE_STACK
        self._note_objects([*arguments, *stored], state)
        self._bind_closures(symbol, address, arguments, state)
        summary = None
        if address is not None and symbol not in _OPERATOR_NEW:
            summary = self._summary_of(address, arguments, state)
        if summary:
            result = apply(summary, arguments, state)
            state.is_stopped = not summary.returns
        else:
            if symbol in _CALLS_BACK:
                self._bind_callback(_CALLS_BACK[symbol], arguments, state)
            result = self._call_unseen(state, target, symbol, arguments)
            state.is_stopped = _never_returns(symbol)
        # A compiler that sees the callee may know that it spares a register.
        is_opaque = bool(symbol) or address is None
        clobbered = UNSET if is_opaque else None
        for register in convention.clobbered:
            registers[register] = clobbered
        for register in convention.results:
            registers[register] = None
        registers[convention.results[0]] = result
        state.given.clear()
        state.stored.clear()
        state.tested = None

    def _summary_of(
        self, address: int, arguments: list[MaybeValue], state: AbstractState
    ) -> FunctionSummary | None:
        """Return a callee's summary. If the callee is not followed, its arguments are lost."""
        summary = self._program.summary(address, self._credit, self._depth + 1)
        if address not in self._program.summaries:  # a recursive callee is there, as None
            for argument in filter(None, arguments):
                state.note_escape(None, argument)
        return summary

    def _bind_closures(
        self, symbol: str, address: int | None, arguments: list[MaybeValue], state: AbstractState
    ) -> None:
        """Give the code of each `std::function` among a call's arguments what that has captured."""
        program = self._program
        for argument in arguments:
            if not (argument and isinstance(argument[0], Frame)):
                continue
            closure = program.closure_finder.at(argument, state.memory)
            if not closure:
                continue
            program.closures.append((symbol, address, closure))
            if invoker := self._summary_of(closure.invoker, [], state):
                bind_captures(closure.captures, invoker.receiver(self._convention), state)

    def _bind_callback(
        self, positions: tuple[int, int], arguments: list[MaybeValue], state: AbstractState
    ) -> None:
        """Give a callback the arguments that follow its address. See `_CALLS_BACK`."""
        position, first_parameter = positions
        function, *handed_on = arguments[position:]
        if not (function and function[0] is IMAGE):
            return
        if callback := self._summary_of(function[1], handed_on, state):
            parameters = callback.parameters[first_parameter:]
            for argument, parameter in zip(handed_on, parameters, strict=False):
                if argument:
                    bind(argument, parameter, state)

    def _note_objects(self, places: Iterable[MaybeValue], state: AbstractState) -> None:
        """Record the members of any object with a vtable at `places`, and queue its methods."""
        program, memory = self._program, state.memory
        for place in places:
            if not place:
                continue
            word = memory.get(place)
            if word and word[0] is IMAGE:
                for method in program.objects.note(place, word[1], memory):
                    program.pending.append((method, self._credit))

    def _callee(self, target: MaybeValue) -> tuple[str, int | None]:
        """Return a callee's symbol or "", and its address if it is in this library."""
        if target and target[0] is IMAGE:
            return self._program.callee_at(target[1])
        if target and isinstance(target[0], ConstantBase):
            return target[0].symbol, None
        return "", None

    def _call_unseen(
        self, state: AbstractState, target: MaybeValue, symbol: str, arguments: list[MaybeValue]
    ) -> MaybeValue:
        """Record a call whose code is not read, as an allocation or a site; return its result.

        The callee is taken to write a word at each stack address that it is given.
        """
        program, size = self._program, arguments[0]
        if symbol in _OPERATOR_NEW and size and size[0] is ZERO:
            program.allocations.append(Allocation(size[1]))
            return program.allocations[-1], 0
        given = []
        for position, register in enumerate(self._convention.arguments):
            if register in state.given:
                given.append(position)
        call = CallSite(symbol, arguments, tuple(given), state.mention)
        if symbol == _DYNAMIC_CAST:
            target_type = arguments[2]
            call.mention = program.type_at(target_type) if _is_address(target_type) else ""
        if symbol:
            program.calls.append(call)
        elif not (target and isinstance(target[0], ConstantBase)):
            program.indirect_calls.unresolved[call] = None
            if target:
                calls = target[0].calls = target[0].calls or []
                calls.append(call)
        _note_outputs(call, state.memory)
        return call.result, 0


def _note_outputs(call: CallSite, memory: dict[Value, Value]) -> None:
    """Put a word of the callee's at each stack address that a call may be given."""
    for number in range(len(call.arguments) - 1, -1, -1):
        argument = call.arguments[number]
        if not (argument and isinstance(argument[0], Frame)):
            continue
        output: Value = call.outputs.setdefault(number, Node()), 0
        before = memory.get(argument)
        # A register or a slot that only seems to be an argument must not wipe out a variable.
        if before and isinstance(root_of(before[0]), Parameter):
            call.variables[number] = before
            output = merge(before, output) or output
        memory[argument] = output


@lru_cache(maxsize=4096)
def _never_returns(symbol: str) -> bool:
    return bool(_NEVER_RETURNS.match(symbol))


def _stack_slots(top: Value, start: int) -> list[Value]:
    """List the addresses of the stack arguments, which begin `start` bytes above `top`."""
    return [(top[0], top[1] + start + WORD * number) for number in range(STACK_ARGUMENTS)]


def _is_address(value: MaybeValue) -> TypeGuard[Value]:
    """Whether a value is a constant address, in the library or of an import, and no number."""
    return bool(value and isinstance(value[0], ConstantBase) and value[0] is not ZERO)
