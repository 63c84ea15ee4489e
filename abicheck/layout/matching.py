"""Which of several releases' layouts a library can have been built with."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from abicheck.abi import names
from abicheck.binary.model import DebugClass
from abicheck.cxx.mangling import demangle_type
from abicheck.layout import scoring
from abicheck.layout.model import ClassLayout, Layouts, known_layouts
from abicheck.layout.uses import LayoutChange, LayoutUse, change_of, member_label
from abicheck.library.info import InfoKind, LibraryInfo
from abicheck.util.once import once_for_each


def layouts_of(minors: list[str]) -> dict[str, Layouts]:
    return {minor: found for minor in minors if (found := known_layouts().of_minor(minor))}


def best_matching_releases(library: LibraryInfo, candidates: Mapping[str, Layouts]) -> list[str]:
    """Return the candidates that best fit a library. Without evidence, that is all of them."""
    misses = {
        name: len([*_debug_misses(library, each), *_vtable_misses(library, each)])
        for name, each in candidates.items()
    }
    exact = [name for name in candidates if misses[name] == min(misses.values())]
    readable = {name: candidates[name] for name in exact}
    return (
        library.attempt(InfoKind.CODE, lambda: scoring.best_fitting(library, readable), []) or exact
    )


def _uses(library: LibraryInfo, layouts: Layouts) -> list[LayoutUse]:
    if InfoKind.CODE in library.unreadable:
        return []
    return library.attempt(InfoKind.CODE, lambda: scoring.layout_uses(library, layouts), [])


@once_for_each
def changes(library: LibraryInfo, built: Layouts, here: Layouts) -> list[LayoutChange]:
    """List what a library that was `built` with some layouts gets wrong `here`."""
    found = (change_of(use, built, here) for use in _uses(library, built))
    return list(dict.fromkeys(filter(None, found)))


def is_described_by(library: LibraryInfo, layouts: Layouts) -> bool:
    """Whether its debug information, if it has any, agrees with these."""
    return not any(_debug_misses(library, layouts))


def debug_changes(library: LibraryInfo, here: Layouts) -> Iterator[LayoutChange]:
    """Yield what a library gets wrong `here`, going by its own debug information."""
    for owner, kind, offset, _ in _uses(library, here):
        then, now = library.debug_classes.get(owner), here.of_class(owner)
        if then and now and kind == "member":
            before = [(at, name) for name, at in then.members.items() if at <= offset]
            at, name = max(before, default=(0, ""))
            if (moved := _offsets(now).get(name, at)) != at:
                text = f"it uses {owner}::{name} at byte {at}; here it is at {moved}"
                yield LayoutChange(owner, name, text)


def _debug_misses(library: LibraryInfo, layouts: Layouts) -> Iterator[str]:
    for name, described in library.debug_classes.items():
        if (layout := layouts.of_class(name)) and not _agrees(described, layout):
            yield name


def _vtable_misses(library: LibraryInfo, layouts: Layouts) -> Iterator[str]:
    """Yield the classes that have a vtable in the library, and no virtual method in `layouts`."""
    for found in library.classes:
        if found.vtables and names.is_tf_type(found.name):
            layout = layouts.of_class(name := demangle_type(found.name))
            if layout and not layout.slots:
                yield name


def _agrees(described: DebugClass, layout: ClassLayout) -> bool:
    offsets = _offsets(layout)
    return described.size == layout.size and all(
        offsets.get(name, at) == at for name, at in described.members.items()
    )


def _offsets(layout: ClassLayout) -> dict[str, int]:
    """Map members to offsets. Where a subclass hides a base's, the subclass's counts."""
    offsets: dict[str, int] = {}
    for name, members in groupby(layout.members, member_label):
        offsets[name] = next(members).offset
    return offsets
