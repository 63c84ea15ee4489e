"""Finds calls and their constant arguments in machine code, by pattern instead of disassembly."""

import bisect
import re
from collections.abc import Iterator, Set
from functools import cache, cached_property

from abicheck.elf import aarch64, tags, x86_64
from abicheck.elf.instructions import Call, Constant, InstructionSet
from abicheck.elf.pointers import Pointers
from abicheck.elf.shared_object import SharedObject
from abicheck.errors import Unreadable

_INSTRUCTION_SETS: dict[str, InstructionSet] = {"x86_64": x86_64, "aarch64": aarch64}
_PT_GNU_EH_FRAME = 0x6474E550
_USUAL_UNWIND_INDEX = re.compile(rb"\x01.\x03\x3b", re.DOTALL)  # a count, then 32-bit pairs
_LONGEST_FUNCTION = 4 << 20


class Code:
    def __init__(self, elf: SharedObject, pointers: Pointers) -> None:
        self._elf, self._pointers = elf, pointers
        self._instructions = _INSTRUCTION_SETS[elf.machine]
        self.function_size = cache(self._function_size)
        self._callees: dict[Call, tuple[str, int | None]] = {}

    def initializers(self) -> Iterator[int]:
        """The functions that run when the library is loaded."""
        start = self._elf.tags.get(tags.INIT_ARRAY, 0)
        size = min(self._elf.tags.get(tags.INIT_ARRAYSZ, 0), 1 << 20)
        for place in range(start, start + size, 8):
            pointer = self._pointers.at(place)
            if pointer and pointer.address is not None:
                yield pointer.address

    def _function_size(self, address: int) -> int:
        """The length of the function that starts exactly here, or 0 if none does."""
        origin, index = self._unwind_index
        starts = index[::2]
        row = bisect.bisect_left(starts, address - origin)
        if row == len(starts) or starts[row] != address - origin:
            return 0
        # Its unwind record: a length, a link, the function's start, then the function's length.
        size = int.from_bytes(self._elf.peek(origin + index[2 * row + 1] + 12, 4), "little")
        return min(size, _LONGEST_FUNCTION)

    def steps(self, function: int) -> Iterator[Call | Constant]:
        code = self._elf.peek(function, self.function_size(function))
        return self._instructions.steps(code, function)

    def calls(self, function: int) -> set[Call]:
        code = self._elf.peek(function, self.function_size(function))
        return set(self._instructions.calls(code, function))

    def through_slot(self, address: int) -> int:
        """Exported data is reached through a slot that holds its address."""
        pointer = self._pointers.at(address)
        return pointer.address if pointer and pointer.address is not None else address

    def callee(self, call: Call) -> tuple[str, int | None]:
        """The symbol that a call reaches, if any, and its address, if it is in this library."""
        if call not in self._callees:
            slot: int | None = call.target
            if not call.indirect:
                slot = self._instructions.stub_slot(self._elf.peek(call.target, 20), call.target)
            pointer = self._pointers.at(slot) if slot is not None else None
            self._callees[call] = pointer or ("", None if call.indirect else call.target)
        return self._callees[call]

    def calls_passing(self, addresses: Set[int]) -> Iterator[tuple[str, int, int]]:
        """Calls like `callee(_, address, number)`, as (callee, address, number)."""
        text = self._elf.sections.get(".text")
        areas = [text] if text else [(s.address, s.offset, s.size) for s in self._elf.code]
        for address, offset, size in areas:
            code = self._elf.view(offset, size)
            for call, target, number in self._instructions.calls_passing(code, address, addresses):
                yield self.callee(call)[0], target, number

    @cached_property
    def _unwind_index(self) -> tuple[int, memoryview]:
        """Stripping keeps the unwinder's sorted pairs of (function, record), from an origin."""
        elf = self._elf
        for segment in elf.segments:
            header = elf.peek(segment.address, 4)
            if segment.kind == _PT_GNU_EH_FRAME and _USUAL_UNWIND_INDEX.match(header):
                (count,) = elf.unpack("<I", segment.offset + 8)
                return segment.address, elf.view(segment.offset + 12, 8 * count).cast("i")
        raise Unreadable("it has no index of its functions (.eh_frame_hdr)")
