"""What the analysis needs to know of a processor."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

from abicheck.isa.flow.state import AbstractState, Convention

Block = tuple[int, int, list[int]]  # its first row, its end, and the rows that can follow it


class Disassembly(NamedTuple):
    instructions: Sequence[Any]
    rows: dict[int, int]  # by address
    # By row, for each instruction that ends a block: where the code can go on, a branch
    # taken first
    exits: dict[int, Sequence[int]]


class Processor(Protocol):
    CONVENTION: Convention

    def decode(self, code: bytes, address: int, peek: Callable[[int, int], bytes]) -> Disassembly:
        """Decode one function. `peek` reads its jump tables."""

    def execute(self, instructions: Sequence[Any], state: AbstractState) -> None:
        """Run one basic block, up to its end or to a call that does not return."""


def blocks_in_order(listing: Disassembly) -> list[Block]:
    """List the basic blocks that can be reached, each after all that lead to it.

    Loops apart, which are read once: the first round does what every round does.
    """
    rows, exits, count = listing.rows, listing.exits, len(listing.instructions)
    targets = {row: [rows.get(a, count) for a in found] for row, found in exits.items()}
    starts = {0, count, *(row + 1 for row in exits), *(t for ts in targets.values() for t in ts)}
    ordered = sorted(starts)
    ends = dict(pairwise(ordered))
    finished: list[Block] = []
    path: list[tuple[Block, Iterator[int]]] = []
    seen = {0, count}  # the second stands for whatever is outside
    start: int | None = 0 if count else None
    while start is not None or path:
        if start is not None:
            end = ends[start]
            successors = targets.get(end - 1, [end])
            path.append(((start, end, successors), iter(successors)))
        start = next((row for row in path[-1][1] if row not in seen), None)
        if start is None:
            finished.append(path.pop()[0])
        else:
            seen.add(start)
    return finished[::-1]
