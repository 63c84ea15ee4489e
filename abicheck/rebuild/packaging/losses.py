"""What a wheel would lose if its libraries were replaced."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from abicheck.library.info import InfoKind, LibraryInfo


class Loss(NamedTuple):
    """Something that a library has in the old wheel, and lacks once it is rebuilt."""

    path: str
    what: str  # in words, as "the op Scale"
    is_gpu_code: bool = False


def losses(old: Mapping[str, LibraryInfo], new: Mapping[str, LibraryInfo]) -> Iterator[Loss]:
    """Yield the ops, kernels or GPU code that each replaced library would lose.

    `old` and `new` are by the path in the wheel. An op may move from one new library to another.
    """
    for path in sorted(new.keys() & old.keys()):
        before, after = old[path].registrations, new[path].registrations
        unseen_ops = before.ops - _ops_of(new.values())
        if lost_ops := _lost_ops(unseen_ops, old[path], new[path]):
            yield Loss(path, _listed("op", lost_ops))
        kernels = before.kernels - _kernels_of(new.values())
        if after.kernels:
            kernels = _not_spelled_in(kernels, new[path])
        if lost_kernels := kernels - unseen_ops:
            yield Loss(path, f"the kernels of {_listed('op', lost_kernels)}")
        if _has_gpu_kernels(old[path]) and not _has_gpu_kernels(new[path]):
            yield Loss(path, "its GPU kernels", is_gpu_code=True)


def _lost_ops(unseen: frozenset[str], old: LibraryInfo, new: LibraryInfo) -> frozenset[str]:
    """Return the ops that are certainly gone, among those that no new library is seen to have."""
    before, after = old.registrations, new.registrations
    # A name that the compiler has cut into pieces is not read, but is still counted.
    if len(after.ops) + after.unnamed_ops < len(before.ops) + before.unnamed_ops:
        return unseen
    if after.unnamed_ops:
        return frozenset()
    return _not_spelled_in(unseen, new) - after.kernels


def gpu_variants(old: Mapping[str, LibraryInfo], new: Mapping[str, LibraryInfo]) -> set[str]:
    """Name the libraries that were not rebuilt, and add only GPU kernels to those that were."""
    rebuilt_ops, rebuilt_kernels = _ops_of(new.values()), _kernels_of(new.values())
    needed: set[str] = set()
    for library in {**old, **new}.values():
        needed.update(library.binary.linkage.needed)
    variants = set()
    for path, library in old.items():
        if path in new or PurePosixPath(path).name in needed or not _has_gpu_kernels(library):
            continue
        ops, kernels = library.registrations.ops, library.registrations.kernels
        if (ops or kernels) and ops <= rebuilt_ops and kernels <= rebuilt_kernels:
            variants.add(path)
    return variants


def _kernels_of(libraries: Iterable[LibraryInfo]) -> set[str]:
    """Return the names of the ops that any of the libraries registers a kernel for."""
    kernels: set[str] = set()
    for library in libraries:
        kernels |= library.registrations.kernels
    return kernels


def _ops_of(libraries: Iterable[LibraryInfo]) -> set[str]:
    """Return the names of the ops that any of the libraries registers."""
    ops: set[str] = set()
    for library in libraries:
        ops |= library.registrations.ops
    return ops


def _not_spelled_in(names: frozenset[str], library: LibraryInfo) -> frozenset[str]:
    """Return the names that are not among a library's string constants."""
    return frozenset(
        name for name in names if not library.binary.has_constant(f"{name}\0".encode())
    )


def _has_gpu_kernels(library: LibraryInfo) -> bool:
    return bool(library.gpu_code) or InfoKind.GPU in library.unreadable


def _listed(noun: str, names: frozenset[str]) -> str:
    """Return a phrase such as "the ops A, B"."""
    if len(names) > 1:
        noun += "s"
    return f"the {noun} {', '.join(sorted(names))}"
