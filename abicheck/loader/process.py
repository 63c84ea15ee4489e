"""A Python process that has imported its host package, and what `dlopen` would do in it."""

import os
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from abicheck import limits
from abicheck.elf.symbols import Import
from abicheck.errors import AbicheckError
from abicheck.loader.objects import Object
from abicheck.loader.search import Search

_USUAL_INTERPRETER_NEEDS = (
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "libutil.so.1",
)
_INTERPRETER_SYMBOLS = ("Py", "_Py")


class MissingLibrary(NamedTuple):
    needer: Object
    name: str


class MissingVersion(NamedTuple):
    needer: Object
    version: str
    provider: Object


class MissingSymbol(NamedTuple):
    needer: Object
    name: str


@dataclass
class Load:
    """The outcome of one `dlopen` with immediate binding."""

    # The library and all that it needs, breadth first, each with the objects that its names mean
    scope: dict[Object, dict[str, Object]] = field(default_factory=dict)
    missing_libraries: list[MissingLibrary] = field(default_factory=list)
    missing_versions: list[MissingVersion] = field(default_factory=list)
    missing_symbols: list[MissingSymbol] = field(default_factory=list)

    @property
    def succeeds(self) -> bool:
        return not (self.missing_libraries or self.missing_versions or self.missing_symbols)


class Process:
    def __init__(
        self, search: Search, python: str | None, host: Sequence[Object], host_is_global: bool
    ) -> None:
        self._search = search
        self._loaded: dict[str, Object] = {}
        self._unresolved: dict[tuple[Object, frozenset[Object]], list[Import]] = {}
        program = search.open(os.path.realpath(python)) if python else None
        self._program = [program] if program else []
        startup = [*search.system.preloads, *([] if program else _USUAL_INTERPRETER_NEEDS)]
        found = (search.open(name) if "/" in name else search.system.find(name) for name in startup)
        self._global = self._preload([*self._program, *filter(None, found)])
        host_scope = self._preload(host)
        if host_is_global:
            self._global += host_scope
        self._running = {*self._global, *host_scope}
        self.host_scope = host_scope

    def load(self, library: Object) -> Load:
        """Load one library alone: nothing that it brings in stays loaded."""
        load = self._map(library, ChainMap({}, self._loaded))
        for needer, dependencies in load.scope.items():
            if needer not in self._running:
                absent = list(_missing_versions(needer, dependencies))
                load.missing_versions += absent
                if needer.role == "checked":
                    load.missing_symbols += self._missing_symbols(needer, load, absent)
        return load

    def _preload(self, roots: Iterable[Object]) -> list[Object]:
        return list({o: None for root in roots for o in self._map(root, self._loaded).scope})

    def _map(self, root: Object, loaded: MutableMapping[str, Object]) -> Load:
        load = Load({root: {}})
        if root.provider.linkage.soname:
            loaded.setdefault(root.provider.linkage.soname, root)
        pending: deque[tuple[Object, ...]] = deque([(root,)])
        while pending:
            chain = pending.popleft()
            if len(chain) > limits.DEPENDENCY_DEPTH:
                raise AbicheckError(
                    f"{root.elf.name if root.elf else root.location}: its dependencies go deeper "
                    f"than the limit of {limits.DEPENDENCY_DEPTH}"
                )
            needer = chain[0]
            for name in needer.provider.linkage.needed:
                found = loaded.get(name) or self._search.find(name, [*chain, *self._program])
                if not found:
                    # The host's own needs are taken as met: it is not what is being checked.
                    # Nor is an unknown interpreter, which may well be linked to libpython.
                    is_interpreter = not self._program and name.startswith("libpython3")
                    if needer.role != "host" and not is_interpreter:
                        load.missing_libraries.append(MissingLibrary(needer, name))
                    continue
                load.scope[needer][name] = loaded[name] = found
                loaded.setdefault(found.provider.linkage.soname or name, found)
                if found not in load.scope:
                    load.scope[found] = {}
                    pending.append((found, *chain))
        return load

    def _missing_symbols(
        self, needer: Object, load: Load, absent: list[MissingVersion]
    ) -> Iterator[MissingSymbol]:
        assert needer.elf
        # A library that many others need is searched once, and only its leftovers every time.
        direct = load.scope[needer].values()
        key = (needer, frozenset(direct))
        if key not in self._unresolved:
            self._unresolved[key] = self._unbound(needer.elf.symbols.imports, direct)
        reported = {missing.version for missing in absent}
        reported_by_system = {m.version for m in absent if m.provider.role == "system"}
        leftovers = (
            symbol._replace(version="") if symbol.version in reported else symbol
            for symbol in self._unresolved[key]
            if symbol.version not in reported_by_system
        )
        for symbol in self._unbound(leftovers, [*load.scope, *self._global]):
            if needer.elf.is_bound(symbol.number):
                yield MissingSymbol(needer, symbol.name)

    def _unbound(self, imports: Iterable[Import], scope: Iterable[Object]) -> list[Import]:
        # Order cannot change whether a symbol is found, so ask the cheapest objects first.
        def cost(found: Object) -> tuple[bool, int]:
            return found.role != "system", len(found.provider.linkage.needed)

        system = self._search.system
        left = [
            s
            for s in imports
            if not (s.weak or s.name.startswith(_INTERPRETER_SYMBOLS) or system.assumes(s))
        ]
        for found in sorted(dict.fromkeys(scope), key=cost):
            left = [symbol for symbol in left if not found.provides(symbol.name, symbol.version)]
        return left


def _missing_versions(needer: Object, dependencies: dict[str, Object]) -> Iterator[MissingVersion]:
    for need in needer.elf.symbols.version_needs if needer.elf else ():
        provider = dependencies.get(need.file)
        offered = provider.provider.linkage.defined_versions if provider else None
        # glibc accepts a provider that has no versions at all.
        if provider and offered and need.version not in offered and not need.weak:
            yield MissingVersion(needer, need.version, provider)
