"""The ops and kernels that a library registers, read from the code that runs when it loads."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from abicheck.elf.code import Code
from abicheck.elf.instructions import Constant
from abicheck.elf.shared_object import SharedObject
from abicheck.errors import Unreadable

_BUILDERS = {
    "op": re.compile(r"_ZN10tensorflow12OpDefBuilderC[12]E(Ss|NSt)|TF_NewOpDefinitionBuilder"),
    "kernel": re.compile(r"_ZN10tensorflow(16KernelDefBuilder|15register_kernel4Name)C[12]EPKc"),
}
_OP_NAME = re.compile(rb"(_?[A-Z][A-Za-z0-9_>]{0,200})\0")
_CALL_DEPTH = 3
_WRAPPER_BYTES = 600
_CONSTANTS_KEPT = 12
_MOST_CODE_BYTES = 64 << 20


@dataclass(frozen=True)
class Registrations:
    ops: frozenset[str] = frozenset()
    kernels: frozenset[str] = frozenset()  # by the name of their op, which may be another's
    unnamed_ops: int = 0


def read_registrations(elf: SharedObject, code: Code) -> Registrations:
    if not any(map(elf.symbols.mentions, ("OpDefBuilder", "KernelDefBuilder", "NewOpDefinition"))):
        return Registrations()
    scan = _Scan(elf, code)
    for function in code.initializers():
        scan.visit(function, _CALL_DEPTH)
    kernels = {name for site in scan.sites["kernel"] if (name := site.whole_name())}
    named = [site.kernel_name(kernels) or site.whole_name() for site in scan.sites["op"]]
    if not named and any(_BUILDERS["op"].match(s.name) for s in elf.symbols.imports):
        named = [""]  # registered from somewhere other than an initialiser
    return Registrations(frozenset(filter(None, named)), frozenset(kernels), named.count(""))


@dataclass
class _Site:
    """The constants used just before a builder is constructed, latest first."""

    strings: list[bytes] = field(default_factory=list)
    literals: list[bytes] = field(default_factory=list)

    def whole_name(self) -> str:
        matches = filter(None, map(_OP_NAME.match, self.strings))
        return next((match[1].decode() for match in matches), "")

    def kernel_name(self, kernels: set[str]) -> str:
        """An inlined std::string copies its text in pieces, so recognise it among the kernels."""
        if self.whole_name() in kernels:
            return self.whole_name()
        pieces = [*self.literals, *(text[:n] for text in self.strings for n in (16, 8))]
        starts = tuple(piece.decode("latin-1") for piece in pieces if len(piece) >= 4)
        candidates = [name for name in kernels if name.startswith(starts)]

        def fit(name: str) -> tuple[int, int, str]:
            return sum(len(p) for p in set(pieces) if p in name.encode()), -len(name), name

        best = max(candidates, key=fit, default="")
        # Up to three last letters go in stores too small to be seen.
        return best if best and fit(best)[0] >= len(best) - 3 else ""


class _Scan:
    def __init__(self, elf: SharedObject, code: Code) -> None:
        self._elf, self._code = elf, code
        self.sites: dict[str, list[_Site]] = defaultdict(list)
        self._wrapped: dict[int, str] = {}
        self._budget = _MOST_CODE_BYTES

    def visit(self, function: int, depth: int) -> str:
        """Collect a function's sites. Returns the builder that it merely wraps, if it does."""
        if function in self._wrapped:
            return self._wrapped[function]
        size = self._code.function_size(function)
        if not size:
            return ""
        self._wrapped[function] = ""
        self._budget -= size
        if self._budget < 0:
            raise Unreadable("too much code runs when it loads")
        constants: list[Constant] = []
        for step in self._code.steps(function):
            if isinstance(step, Constant):
                constants.append(step)
                continue
            symbol, address = self._code.callee(step)
            kind = next((kind for kind, name in _BUILDERS.items() if name.match(symbol)), "")
            if not kind and address is not None and depth:
                kind = self.visit(address, depth - 1)
            if kind:
                site = self._site(constants)
                if size <= _WRAPPER_BYTES and not site.whole_name() and not site.literals:
                    self._wrapped[function] = kind
                else:
                    self.sites[kind].append(site)
            if kind or "DefBuilder" in symbol:
                constants = []
        return self._wrapped[function]

    def _site(self, constants: list[Constant]) -> _Site:
        site = _Site()
        for address, literal in reversed(constants[-_CONSTANTS_KEPT:]):
            if address is None:
                site.literals.append(literal)
            else:
                site.strings.append(self._elf.peek(address, 256))
        return site
