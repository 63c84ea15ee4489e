"""What is left of a library's readings once its trace, which is large, has been let go."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from abicheck.cache.entries import Memo
from abicheck.layout.model import Layouts
from abicheck.layout.uses import LayoutUse

if TYPE_CHECKING:
    from abicheck.layout.trace import Trace

UNBEATEN = "unbeaten"


class Readings:
    """Each method may raise `Unreadable`."""

    def __init__(self, memo: Memo, read_trace: Callable[[], "Trace"]) -> None:
        self._memo, self._read_trace = memo, read_trace

    def unbeaten(self, candidates: Mapping[str, Layouts]) -> list[str]:
        """Those that no other explains better.

        A use that fits none is a slip of the analysis, and one that a candidate cannot type proves
        nothing. So a use counts against a candidate only where another accounts for it.
        """
        layouts = sorted(set(candidates.values()), key=lambda each: each.key)
        keys = layouts and self._memo.recall(
            Memo.name(UNBEATEN, [each.key for each in layouts]), lambda: self._contest(layouts)
        )
        return [name for name, each in candidates.items() if each.key in keys]

    def uses(self, layouts: Layouts) -> list[LayoutUse]:
        """What its code uses, if it was built with these."""
        name = Memo.name("reliances", layouts.key)

        def read() -> object:
            self._contest([layouts])
            return self._memo.recall(name, list)

        return [LayoutUse(*row) for row in self._memo.recall(name, read)]

    def _contest(self, layouts: list[Layouts]) -> list[str]:
        with _as_young_garbage():
            return self._read(layouts)

    def _read(self, layouts: list[Layouts]) -> list[str]:
        from abicheck.layout.type_inference import TypeInference

        trace = self._read_trace()
        readings = {each.key: TypeInference(trace, each) for each in layouts}
        for key, reading in readings.items():
            self._memo.recall(Memo.name("reliances", key), reading.uses)
        best = {
            key: own
            for key, own in readings.items()
            if all(own.count_against(x) <= x.count_against(own) for x in readings.values())
        }
        sure = [
            key for key, own in best.items() if not any(map(own.is_doubted_beside, best.values()))
        ]
        return sure or list(best)


@contextmanager
def _as_young_garbage() -> Iterator[None]:
    """A trace is millions of objects in cycles. Only the pass at its end can free any."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()
