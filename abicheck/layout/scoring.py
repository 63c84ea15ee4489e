"""Scores candidate layouts against a library's code, and caches the outcome."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from abicheck.cache import digest
from abicheck.layout.model import Layouts
from abicheck.layout.uses import LayoutUse
from abicheck.library.info import LibraryInfo


def is_decoded(library: LibraryInfo) -> bool:
    return any(name.startswith("best-") for name in library.cache.names())


def best_fitting(library: LibraryInfo, candidates: Mapping[str, Layouts]) -> list[str]:
    """Return the names of the candidates whose layouts best fit the library's code.

    A use that fits none is a slip of the analysis, and one that a candidate cannot type proves
    nothing. So a use counts against a candidate only where another accounts for it.
    """
    layouts = sorted(set(candidates.values()), key=lambda each: each.key)
    name = f"best-{digest([each.key for each in layouts])[:32]}"
    keys = layouts and library.cache.get_or_compute(name, lambda: _score(library, layouts))
    return [name for name, each in candidates.items() if each.key in keys]


def layout_uses(library: LibraryInfo, layouts: Layouts) -> list[LayoutUse]:
    """Return the sizes, members and slots that a library uses, if it was built with `layouts`."""

    def read() -> object:
        _score(library, [layouts])
        return library.cache.get_or_compute(_uses_name(layouts), list)

    return [LayoutUse(*row) for row in library.cache.get_or_compute(_uses_name(layouts), read)]


def _uses_name(layouts: Layouts) -> str:
    return f"uses-{digest(layouts.key)[:32]}"


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the collector: a trace is millions of objects in cycles, all alive until its end."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def _score(library: LibraryInfo, layouts: list[Layouts]) -> list[str]:
    from abicheck.layout.trace import read_trace
    from abicheck.layout.type_inference import TypeInference

    trace = read_trace(library.binary, library.pointers, library.code, library.classes)
    library.free_memory()  # the inferences need none of its tables, and reuse their memory
    # Few classes differ between neighbouring releases, and most libraries meet none of them.
    keys: dict[TypeInference, list[str]] = {}
    for each in layouts:
        same = next((inference for inference in keys if inference.holds_for(each)), None)
        keys.setdefault(inference := same or TypeInference(trace, each), []).append(each.key)
        library.cache.get_or_compute(_uses_name(each), inference.uses)
    best = [
        own
        for own in keys
        if all(own.count_against(x) <= x.count_against(own) for x in keys if x is not own)
    ]
    sure = [own for own in best if not any(map(own.is_doubted_beside, best))]
    return [key for each in sure or best for key in keys[each]]
