"""The loads that glibc refuses although nothing is missing."""

import os
import re
from collections.abc import Iterator, Sequence

from abicheck.loader.glibc.libraries import SystemLibraries
from abicheck.loader.model import LoadResult, Reason, Refusal, SharedObject

# The minor versions of glibc that changed what loads
_RELR_SINCE = 36
_NO_EXECUTABLE_STACK_SINCE = _UNVERSIONED_PROVIDER_SINCE = 41
# Spare static TLS, from dl-tls.c. A tunable replaces the optional part.
_SURPLUS, _OPTIONAL_SURPLUS, _TLS_ALIGNMENT = 1664, 512, 64
_RISKY_TLS_BYTES = 1024  # what is left may not do for libgomp, numpy's BLAS and their like
_SANITIZERS = {"asan": "Address", "hwasan": "HWAddress", "tsan": "Thread", "msan": "Memory",
               "lsan": "Leak", "ubsan": "UndefinedBehavior"}  # fmt: skip
# UndefinedBehaviorSanitizer's is the one runtime that may come late.
_RUNTIME = re.compile(r"lib(?:clang_rt\.)?((?:a|hwa|t|m|l)san)[.-]")
_RUNTIME_SYMBOL = re.compile(f"__({'|'.join(_SANITIZERS)})_")


class LoaderChecks:
    def __init__(
        self, system: SystemLibraries, startup: Sequence[SharedObject], host: Sequence[SharedObject]
    ) -> None:
        """`startup` are the objects that the process starts with, and `host` those it has added."""
        self._system, self._startup = system, startup
        self._running = list(dict.fromkeys([*startup, *host]))

    def review(self, load: LoadResult) -> None:
        """Add the refusals, which replace what is missing only because of them."""
        new = [found for found in load.scope if found.binary and found not in self._running]
        if sanitized := list(self._sanitizers(load, new)):
            load.refusals += sanitized[:1]
            load.missing_libraries = [
                m for m in load.missing_libraries if not _RUNTIME.match(m.name)
            ]
            load.missing_symbols = [
                m for m in load.missing_symbols if not _RUNTIME_SYMBOL.match(m.name)
            ]
            return
        for found in new:
            load.refusals += self._of_file(found)
            load.refusals += self._of_versions(found, load)
        load.refusals += self._of_static_storage(load, new)

    def _sanitizers(self, load: LoadResult, new: list[SharedObject]) -> Iterator[Refusal]:
        present = {found.provider.linkage.soname for found in self._startup}
        signs = [
            (f, _RUNTIME.match(n))
            for f in new
            for n in f.provider.linkage.needed
            if n not in present
        ]
        signs += [(needer, _RUNTIME_SYMBOL.match(name)) for needer, name in load.missing_symbols]
        for found, sign in signs:
            if sign:
                yield Refusal(found, Reason.SANITIZER, f"{_SANITIZERS[sign[1]]}Sanitizer")

    def _of_file(self, found: SharedObject) -> Iterator[Refusal]:
        assert found.binary
        needs, system = found.binary.requirements, self._system
        if needs.packed_relocations:
            yield from self._of_packing(found)
        if needs.defect and needs.packed_relocations in ("", "RELR"):
            yield Refusal(found, Reason.DEFECT, needs.defect)
        if needs.forbids_dlopen:
            yield Refusal(found, Reason.NO_DLOPEN, "shared object cannot be dlopen()ed")
        if needs.largest_page < system.page_size:
            sizes = (
                f"{needs.largest_page:,} bytes, and {system.description} has {system.page_size:,}"
            )
            yield Refusal(found, Reason.PAGE_SIZE, f"its segments allow pages of {sizes}")
        if needs.processor_level > 1 and needs.processor_level > system.processor_level:
            detail = f"it is marked as needing x86-64-v{needs.processor_level}"
            yield Refusal(found, Reason.PROCESSOR_LEVEL, detail, not system.is_stand_in)
        if needs.executable_stack:
            is_refused = (
                system.glibc >= _NO_EXECUTABLE_STACK_SINCE and not self._has_executable_stack
            )
            detail = f"glibc refuses that from 2.{_NO_EXECUTABLE_STACK_SINCE}"
            yield Refusal(found, Reason.EXECUTABLE_STACK, detail, is_refused)

    @property
    def _has_executable_stack(self) -> bool:
        asked = (
            found.binary and found.binary.requirements.executable_stack for found in self._startup
        )
        return _tunable("execstack", 1) == 2 or any(asked)

    def _of_packing(self, found: SharedObject) -> Iterator[Refusal]:
        assert found.binary
        packing, needs = (
            found.binary.requirements.packed_relocations,
            found.binary.symbols.version_needs,
        )
        if packing != "RELR":
            detail = f"glibc does not apply relocations in the {packing} format"
            yield Refusal(found, Reason.PACKED_RELOCATIONS, detail)
        elif all(need.version != "GLIBC_ABI_DT_RELR" for need in needs):
            links_libc = any(name.startswith("libc.so.") for name in found.provider.linkage.needed)
            is_refused = bool(needs) and links_libc
            detail = "DT_RELR without GLIBC_ABI_DT_RELR dependency"
            detail += "" if is_refused else f": it crashes before glibc 2.{_RELR_SINCE}"
            is_certain = is_refused or self._system.glibc < _RELR_SINCE
            yield Refusal(found, Reason.PACKED_RELOCATIONS, detail, is_certain)

    def _of_versions(self, found: SharedObject, load: LoadResult) -> Iterator[Refusal]:
        """Both end in a failed assertion, which takes the process with it."""
        assert found.binary
        symbols, dependencies = found.binary.symbols, load.scope[found]
        for file in dict.fromkeys(need.file for need in symbols.version_needs):
            provider = dependencies.get(file)
            if file not in found.provider.linkage.needed:
                if not load.missing_libraries and file not in self._names(load):
                    yield Refusal(found, Reason.VERSIONS_OF_STRANGER, file)
            elif (
                provider and provider.binary and not provider.binary.requirements.has_version_table
            ):
                wanted = (
                    s.name for s in symbols.imports if s.library == file and symbols.is_bound(s)
                )
                order = [*self._startup, *load.scope]
                if any(_definer(name, order) is provider for name in wanted):
                    is_certain = self._system.glibc < _UNVERSIONED_PROVIDER_SINCE
                    yield Refusal(found, Reason.NO_VERSION_TABLE, provider.location, is_certain)

    def _names(self, load: LoadResult) -> set[str]:
        linkages = [found.provider.linkage for found in (*self._running, *load.scope)]
        return {name for linkage in linkages for name in (linkage.soname, *linkage.needed)}

    def _of_static_storage(self, load: LoadResult, new: list[SharedObject]) -> Iterator[Refusal]:
        """Yield a refusal if static TLS runs out: threads keep little spare for late libraries."""
        owners = [x for x in _static_owners(new, list(load.scope)) if x not in self._startup]
        if not owners:
            return
        used = _end_of(self._startup, 0)
        spare = _SURPLUS - _OPTIONAL_SURPLUS + _tunable("optional_static_tls", _OPTIONAL_SURPLUS)
        widest = max(_TLS_ALIGNMENT, *(_storage(found)[1] for found in self._startup))
        limit = _round_up(used + spare, widest)
        earlier = [
            x for x in _static_owners(self._running, self._running) if x not in self._startup
        ]
        used = _end_of(earlier, used)
        owners = [found for found in owners if found not in earlier]
        # Dependencies are relocated first.
        needed = _end_of(owners[::-1], used) - used
        for found in owners:
            if (alignment := _storage(found)[1]) > widest:
                detail = f"it is aligned to {alignment} bytes, and the loader allows {widest}"
                yield Refusal(found, Reason.STATIC_TLS, detail)
                return
        if needed > min(limit - used, _RISKY_TLS_BYTES):
            largest = max(owners, key=_storage)
            detail = f"it takes {needed:,} bytes, and all late libraries share {limit - used:,}"
            yield Refusal(largest, Reason.STATIC_TLS, detail, needed > limit - used)


def _static_owners(
    users: Sequence[SharedObject], scope: Sequence[SharedObject]
) -> list[SharedObject]:
    """The objects whose thread-local variables these reach by the initial-exec model."""
    owners = (
        _definer(name, scope) if name else user
        for user in users
        for name in (user.binary.symbols.fixed_thread_locals() if user.binary else ())
    )
    return list(dict.fromkeys(filter(None, owners)))


def _definer(name: str, scope: Sequence[SharedObject]) -> SharedObject | None:
    # For one name, searching a library's strings costs less than listing its exports.
    likely = (found for found in scope if not found.binary or found.binary.symbols.mentions(name))
    return next((found for found in likely if found.provider.definition(name) is not None), None)


def _storage(found: SharedObject) -> tuple[int, int]:
    return found.binary.requirements.thread_storage if found.binary else (0, 1)


def _end_of(objects: Sequence[SharedObject], start: int) -> int:
    for size, alignment in map(_storage, objects):
        start = _round_up(start + size, alignment)
    return start


def _round_up(number: int, step: int) -> int:
    return number + -number % step


def _tunable(name: str, default: int) -> int:
    settings = os.environ.get("GLIBC_TUNABLES", "")
    value = re.search(rf"glibc\.rtld\.{name}=(0x[0-9a-fA-F]+|[1-9]\d*|0)", settings)
    return int(value[1], 0) if value else default
