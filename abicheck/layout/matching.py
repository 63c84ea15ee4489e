"""Which of several releases' layouts a library can have been built with."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from abicheck.abi import names
from abicheck.binary.model import DebugClass
from abicheck.cxx.mangling import demangle_type
from abicheck.layout.model import ClassLayout, Layouts, known_layouts
from abicheck.layout.uses import Change, Reliance, change_of, shown
from abicheck.library.info import Fact, LibraryFacts


def layouts_of(minors: list[str]) -> dict[str, Layouts]:
    return {minor: found for minor in minors if (found := known_layouts().of_minor(minor))}


def fitting(library: LibraryFacts, candidates: Mapping[str, Layouts]) -> list[str]:
    """Those that no other explains better. Without evidence, that is all of them."""
    misses = {
        name: len([*_debug_misses(library, each), *_vtable_misses(library, each)])
        for name, each in candidates.items()
    }
    exact = [name for name in candidates if misses[name] == min(misses.values())]
    readable = {name: candidates[name] for name in exact}
    return library.attempt(Fact.CODE, lambda: library.readings.unbeaten(readable), []) or exact


def _reliances(library: LibraryFacts, layouts: Layouts) -> list[Reliance]:
    if Fact.CODE in library.unreadable:
        return []
    return library.attempt(Fact.CODE, lambda: library.readings.reliances(layouts), [])


def changes(library: LibraryFacts, built: Layouts, here: Layouts) -> list[Change]:
    """What a library that was `built` with some layouts gets wrong `here`."""
    found = (change_of(reliance, built, here) for reliance in _reliances(library, built))
    return list(dict.fromkeys(filter(None, found)))


def is_described_by(library: LibraryFacts, layouts: Layouts) -> bool:
    """Whether its debug information, if it has any, agrees with these."""
    return not any(_debug_misses(library, layouts))


def debug_changes(library: LibraryFacts, here: Layouts) -> Iterator[Change]:
    """For a library built with headers that no table has: its own record of them."""
    for owner, kind, offset, _ in _reliances(library, here):
        then, now = library.debug_classes.get(owner), here.of_class(owner)
        if then and now and kind == "member":
            before = [(at, name) for name, at in then.members.items() if at <= offset]
            at, name = max(before, default=(0, ""))
            if (moved := _offsets(now).get(name, at)) != at:
                text = f"it uses {owner}::{name} at byte {at}; here it is at {moved}"
                yield Change(owner, name, text)


def _debug_misses(library: LibraryFacts, layouts: Layouts) -> Iterator[str]:
    for name, described in library.debug_classes.items():
        if (layout := layouts.of_class(name)) and not _agrees(described, layout):
            yield name


def _vtable_misses(library: LibraryFacts, layouts: Layouts) -> Iterator[str]:
    """Yield the classes that have a vtable in the library, and no virtual method in `layouts`."""
    for found in library.classes:
        if found.vtables and names.is_own_type(found.name):
            layout = layouts.of_class(name := demangle_type(found.name))
            if layout and not layout.slots:
                yield name


def _agrees(described: DebugClass, layout: ClassLayout) -> bool:
    offsets = _offsets(layout)
    return described.size == layout.size and all(
        offsets.get(name, at) == at for name, at in described.members.items()
    )


def _offsets(layout: ClassLayout) -> dict[str, int]:
    """Where a subclass hides a base's member by name, the subclass's."""
    offsets: dict[str, int] = {}
    for name, members in groupby(layout.members, shown):
        offsets[name] = next(members).offset
    return offsets
