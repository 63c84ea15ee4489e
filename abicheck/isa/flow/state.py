"""The registers and memory of one path through a function, and what instructions do to them."""

from itertools import compress, count
from operator import ne
from typing import NamedTuple, Protocol

from abicheck.binary.model import WORD
from abicheck.isa.flow.values import IMAGE, ZERO, ConstantBase, Frame, MaybeValue, Value, merge

_LARGEST_OFFSET = 1 << 16  # past it, a pointer is into an array and not into a class
_LONGEST_STORE = 64
STACK_ARGUMENTS = 4  # how many are followed


class Convention(NamedTuple):
    registers: int  # how many are modelled. A vector register counts as two, one for each word
    arguments: tuple[int, ...]
    results: tuple[int, ...]
    clobbered: tuple[int, ...]
    stack_pointer: int
    return_address_bytes: int  # on the stack, before the arguments that found no register
    # The address for a result comes in the last of `arguments`, and not before the others.
    has_result_register: bool
    copies_go_by_address: bool  # a large, plain argument


class Hooks(Protocol):
    def constant(self, state: "AbstractState", value: Value) -> None:
        """The code has taken this address."""

    def pointer_at(self, address: int) -> MaybeValue: ...

    def call(self, state: "AbstractState", target: MaybeValue) -> None: ...

    def jump(self, state: "AbstractState", target: MaybeValue) -> None:
        """Out of the function, it is a call and a return."""

    def leave(self, state: "AbstractState") -> None: ...


class AbstractState:
    __slots__ = (
        "given",
        "hooks",
        "is_stopped",
        "memory",
        "mention",
        "null_edge",
        "registers",
        "stored",
        "tested",
    )

    def __init__(
        self, hooks: Hooks, registers: list[MaybeValue], memory: dict[Value, Value], mention: str
    ) -> None:
        self.hooks, self.registers, self.memory, self.mention = hooks, registers, memory, mention
        # Since the last call of this block: the registers that were set and not yet read, and the
        # words that were stored
        self.given: set[int] = set()
        self.stored: list[Value] = []
        # What the block's last comparison was of, and the way out on which that is null
        self.tested: MaybeValue = None
        self.null_edge: int | None = None
        self.is_stopped = False

    def along(self, edge: int, is_copy: bool) -> "AbstractState":
        """Return the state on a way out. Unless it `is_copy`, it may share with this one.

        A compiler reuses a pointer that it knows to be null as a null of any type.
        """
        null = self.tested if edge == self.null_edge else None
        registers, memory = self.registers, self.memory
        if null is not None and not isinstance(null[0], (ConstantBase, Frame)):
            registers = [(ZERO, 0) if value == null else value for value in registers]
            memory = memory.copy()
            if null in memory.values():
                memory = {place: value for place, value in memory.items() if value != null}
        elif is_copy:
            registers, memory = registers.copy(), memory.copy()
        return AbstractState(self.hooks, registers, memory, self.mention)

    def join(self, other: "AbstractState") -> None:
        registers, memory = self.registers, self.memory
        for number in list(compress(count(), map(ne, registers, other.registers))):
            registers[number] = merge(registers[number], other.registers[number])
        theirs = other.memory
        if memory != theirs:
            differs = map(ne, map(memory.get, theirs), theirs.values())
            for place, value in list(compress(theirs.items(), differs)):
                memory[place] = merge(memory.get(place), value) or value
        self.mention = self.mention or other.mention

    def read(self, register: int) -> MaybeValue:
        self.given.discard(register)
        return self.registers[register]

    def write(self, register: int, value: MaybeValue) -> None:
        self.given.add(register)
        self.registers[register] = value

    def address(self, number: int) -> Value:
        value = (IMAGE, number)
        self.hooks.constant(self, value)
        return value

    def load(self, place: MaybeValue, width: int) -> MaybeValue:
        """The first word, if the load is of one or more."""
        if place is not None and not isinstance(place[0], ConstantBase):
            place[0].note_access(place[1], width, False)
        return self.word_at(place) if width >= WORD else None

    def word_at(self, place: MaybeValue) -> MaybeValue:
        if place is None:
            return None
        node, offset = place
        if node is IMAGE:
            if value := self.hooks.pointer_at(offset):
                self.hooks.constant(self, value)
            return value
        found = self.memory.get(place)
        if found or isinstance(node, (ConstantBase, Frame)):
            return found
        return node.word_at(offset), 0

    def store(self, place: MaybeValue, width: int, *words: MaybeValue) -> None:
        if place is None or isinstance(place[0], ConstantBase):
            return
        node, offset = place
        node.note_access(offset, width, True)
        if 0 < width <= WORD and not offset % WORD:
            self.memory.pop(place, None)
        else:
            self.forget(place, width)
        for value in words if width >= WORD else ():
            if value is not None and value[0] is not ZERO:
                self.memory[node, offset] = value
                self.stored.append((node, offset))
                if isinstance(value[0], ConstantBase):
                    tables = node.tables = node.tables or []
                    tables.append((offset, value))
            offset += WORD

    def forget(self, place: Value, width: int) -> None:
        node, offset = place
        for word in range(offset - offset % WORD, offset + min(width, _LONGEST_STORE), WORD):
            self.memory.pop((node, word), None)


def plus(value: MaybeValue, amount: int) -> MaybeValue:
    if value is None or not amount:
        return value
    node, offset = value[0], value[1] + amount
    is_kept = -_LARGEST_OFFSET < offset < _LARGEST_OFFSET or isinstance(node, (ConstantBase, Frame))
    return (node, offset) if is_kept else None


def use_as_number(value: MaybeValue) -> None:
    if value is not None and not isinstance(value[0], (ConstantBase, Frame)):
        value[0].is_number = True
