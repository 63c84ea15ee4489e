"""Jobs that read the costly facts of libraries in other processes, ahead of the rules.

Only an optimisation: whatever is not read here is read, or fails, when a rule asks.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from abicheck.analysis import classes
from abicheck.analysis.context import CheckContext
from abicheck.errors import AbicheckError, Unreadable
from abicheck.library.info import LibraryInfo
from abicheck.util import workers

# Below this much code, starting processes costs more than it saves.
_WORTH_SCANNING, _WORTH_DECODING = 4 << 20, 256 << 10
Job = Callable[[], Any]


def prefetch_tables(libraries: Iterable[LibraryInfo], beside: Sequence[Job] = ()) -> list[Job]:
    """Read what every check needs. The jobs `beside` go first, and their outcomes are returned."""
    unread = (x for x in libraries if x.uses_tensorflow and not x.is_copy_of_tensorflow)
    jobs = {x: partial(_tables, x) for x in unread if not x.cache.names()}
    return _prefetch(jobs, beside, _WORTH_SCANNING)


def prefetch_code(context: CheckContext) -> None:
    """The machine code that this case has to decode."""
    if comparisons := list(filter(None, map(classes.layout_comparison, context.libraries))):
        from abicheck.layout.scoring import is_decoded

        unread = (each for each in comparisons if not is_decoded(each.library))
        jobs = {each.library: partial(getattr, each, "changes") for each in unread}
        _prefetch(jobs, (), _WORTH_DECODING)


def _tables(library: LibraryInfo) -> object:
    return library.classes, library.header_lines, library.registrations, library.features


def _prefetch(jobs: Mapping[LibraryInfo, Job], beside: Sequence[Job], least: int) -> list[Job]:
    sizes = {x: sum(len(code) for _, code in x.binary.code_areas()) for x in jobs}
    saved = sum(sizes.values()) - (0 if beside else max(sizes.values(), default=0))
    is_worthwhile = saved >= least and workers.are_available()
    ordered = sorted(sizes, key=sizes.__getitem__, reverse=True) if is_worthwhile else []
    own: list[Job] = [partial(_entries_after, jobs[library], library) for library in ordered]
    for library in ordered:
        library.free_memory()
    outcomes = workers.run_parallel("Reading TensorFlow" if beside else "Reading", [*beside, *own])
    for library, outcome in zip(ordered, outcomes[len(beside) :], strict=True):
        library.cache.packed |= outcome()
    return outcomes[: len(beside)]


def _entries_after(job: Job, library: LibraryInfo) -> object:
    with suppress(AbicheckError, Unreadable):
        job()
    library.free_memory()
    return library.cache.packed
