"""Where functions start and end, from the unwinder's index (.eh_frame_hdr)."""

import bisect
import re

from abicheck.binary.elf.constants import SegmentKind
from abicheck.binary.elf.image import ElfImage
from abicheck.errors import Unreadable

_USUAL_ENCODING = re.compile(rb"\x01.\x03\x3b", re.DOTALL)  # a count, then 32-bit pairs
_COUNT, _PAIRS = 8, 12  # offsets in the index
_PC_RANGE = 12  # in a function's record, after a length, a link and the function's start
_LONGEST_FUNCTION = 4 << 20


class UnwindIndex:
    """Sorted pairs of (function, record), each as an offset from the index itself."""

    def __init__(self, elf: ElfImage) -> None:
        segments = elf.segments_of(SegmentKind.GNU_EH_FRAME)
        index = next((s for s in segments if _USUAL_ENCODING.match(elf.peek(s.address, 4))), None)
        if not index:
            raise Unreadable("it has no index of its functions (.eh_frame_hdr)")
        (count,) = elf.unpack("<I", index.offset + _COUNT)
        pairs = elf.view(index.offset + _PAIRS, 8 * count).cast("i")
        self._elf, self._origin = elf, index.address
        self._starts, self._records = pairs[::2], pairs[1::2]

    def size(self, address: int) -> int:
        row = bisect.bisect_left(self._starts, address - self._origin)
        if row == len(self._starts) or self._starts[row] != address - self._origin:
            return 0
        length = self._elf.peek(self._origin + self._records[row] + _PC_RANGE, 4)
        return min(int.from_bytes(length, "little"), _LONGEST_FUNCTION)

    def start_of(self, address: int) -> int | None:
        row = bisect.bisect_right(self._starts, address - self._origin) - 1
        start = self._origin + self._starts[row] if row >= 0 else address
        return start if address - start < self.size(start) else None
