"""What a wheel would lose if its libraries were replaced."""

from collections.abc import Iterator, Mapping

from abicheck.library.info import InfoKind, LibraryInfo

GPU_KERNELS = "its GPU kernels"


def losses(old: Mapping[str, LibraryInfo], new: Mapping[str, LibraryInfo]) -> Iterator[str]:
    """Both are by the path in the wheel. An op may move from one new library to another."""
    for path in sorted(new.keys() & old.keys()):
        before, after = old[path].registrations, new[path].registrations
        ops = before.ops - {op for each in new.values() for op in each.registrations.ops}
        # A name that the compiler has cut into pieces is not read, but is still counted.
        if ops and len(after.ops) + after.unnamed_ops < len(before.ops) + before.unnamed_ops:
            yield f"{path} would lose {_listed('op', ops)}"
        elif ops and not after.unnamed_ops and (gone := _absent(ops, new[path]) - after.kernels):
            yield f"{path} would lose {_listed('op', gone)}"
        kernels = before.kernels - {k for each in new.values() for k in each.registrations.kernels}
        if gone := (kernels if not after.kernels else _absent(kernels, new[path])) - ops:
            yield f"{path} would lose the kernels of {_listed('op', gone)}"
        if _has_gpu_kernels(old[path]) and not _has_gpu_kernels(new[path]):
            yield f"{path} would lose {GPU_KERNELS}"


def gpu_variants(old: Mapping[str, LibraryInfo], new: Mapping[str, LibraryInfo]) -> set[str]:
    """Name the libraries that were not rebuilt, and add only GPU kernels to those that were."""
    ops = {op for each in new.values() for op in each.registrations.ops}
    return {
        path
        for path, library in old.items()
        if path not in new and _has_gpu_kernels(library) and library.registrations.ops <= ops
    }


def _absent(names: frozenset[str], library: LibraryInfo) -> frozenset[str]:
    return frozenset(n for n in names if not library.binary.has_constant(f"{n}\0".encode()))


def _has_gpu_kernels(library: LibraryInfo) -> bool:
    return bool(library.gpu_code) or InfoKind.GPU in library.unreadable


def _listed(noun: str, names: frozenset[str]) -> str:
    return f"the {noun}{'s' * (len(names) > 1)} {', '.join(sorted(names))}"
