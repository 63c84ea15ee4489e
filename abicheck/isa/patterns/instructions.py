"""What `code` needs to know of a processor."""

from collections.abc import Iterator, Set
from typing import NamedTuple, Protocol


class CallInstruction(NamedTuple):
    target: int
    indirect: bool = False  # the target is a slot that holds the function's address


class Constant(NamedTuple):
    """The address of some data, or bytes spelled out in an instruction."""

    address: int | None = None
    literal: bytes = b""
    is_piece: bool = False  # only 8 or 16 bytes are loaded, so the data may have no terminator


class InstructionSet(Protocol):
    def steps(self, code: bytes, address: int) -> Iterator[CallInstruction | Constant]:
        """The calls and constants of a function, in order. Some may be misreadings."""

    def calls(self, code: bytes, address: int) -> Iterator[CallInstruction]:
        """The calls alone, which are much cheaper to find."""

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """The slot that this code jumps through, if it is a PLT stub."""

    def veneer_target(self, code: bytes, address: int) -> int | None:
        """Return where code jumps, if a linker put it between a call and a far callee."""

    def calls_passing(
        self, code: memoryview, address: int, targets: Set[int]
    ) -> Iterator[tuple[CallInstruction, int, int]]:
        """Calls whose second argument is one of `targets` and whose third is a number."""
