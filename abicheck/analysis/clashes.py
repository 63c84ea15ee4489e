"""The definitions of a library's own that a host in the global scope replaces with its own."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from abicheck.abi import names
from abicheck.analysis import loading
from abicheck.analysis.context import LibraryContext
from abicheck.analysis.variants import without_variant
from abicheck.binary.model import Binding, Symbol
from abicheck.cxx.classes import Class
from abicheck.cxx.mangling import demangle_type, member_name, plain_name
from abicheck.errors import Unreadable
from abicheck.isa.patterns.instructions import CallInstruction
from abicheck.tensorflow.host import WITH_HEADERS

_KERNEL = re.compile(r"N10tensorflow\w*OpKernelE")
_PROTO_TABLE = "descriptor_table_"
_WORK = ("Compute", "ComputeAsync", "MakeDataset")
_SOURCE_FILE = re.compile(r"[\w./+-]+\.(cc|cpp|cxx|cu)")
# Linkers put these in every library, and a C++ runtime is the same wherever it comes from.
_UBIQUITOUS = re.compile(
    r"_(init|fini|end|edata)$|__|_Unwind|_Z(GTt|T[VIS])?N?K?(S[a-z]|10__cxx|9__gnu)|_Z[nd][wla]"
)


class ReplacedKernel(NamedTuple):
    name: str
    symbols: list[str]
    proof: str  # that the library's is not the one in TensorFlow's headers


def replaced_kernels(lib: LibraryContext) -> Iterator[ReplacedKernel]:
    """Yield the kernels that the host replaces, but for those built from its headers."""
    library, symbols = lib.info, lib.binary.symbols
    for found in library.classes if loading.uses_cxx_api(lib) else ():
        is_kernel = any(_KERNEL.fullmatch(base.type.name) for base in found.lineage()[1:])
        if is_kernel and names.is_tf_type(found.name):
            parts = [s for s in symbols.containing(found.name[1:-1]) if _is_part(s, found)]
            taken = lib.context.loader.taken_over(symbols.replaceable(parts))
            if taken and (proof := _own_source(lib, found, parts)):
                yield ReplacedKernel(demangle_type(found.name), taken, proof)


def replaced_functions(lib: LibraryContext) -> list[str]:
    """List the functions, other than inline ones, that the host replaces with its own."""
    symbols = lib.binary.symbols
    # With TensorFlow's very abseil inside, it was built in TensorFlow's source tree. Its copies of
    # protobuf and the rest are then the same ones, and often work only because they are replaced.
    abseil = lib.host.profile.abseil
    copies = (s for s in symbols.containing("AbslInternal") if s.defined)
    if abseil and any(names.abseil_namespace(symbol.name) == abseil for symbol in copies):
        return []
    own = (symbol for symbol in symbols.replaceable() if not _UBIQUITOUS.match(symbol.name))
    return lib.context.loader.taken_over(own)


def repeated_protos(lib: LibraryContext) -> tuple[str, list[str]]:
    """An earlier library that adds some of the same .proto files to the host's protobuf."""
    context = lib.context
    tables = _registered_protos(lib) if len(context.libraries) > 1 else set()
    for other in takewhile(lambda each: each is not lib, context.libraries if tables else ()):
        name = other.path
        # Where one needs the other, the loader makes them share one table.
        is_variant = without_variant(lib.path) == without_variant(name)
        is_apart = not (is_variant or loading.are_linked(lib, other))
        if is_apart and (shared := tables & _registered_protos(other)):
            return name, sorted(shared)
    return "", []


def proto_file(table: str) -> str:
    """protoc spells each character that is not a letter or a digit in hexadecimal."""
    return re.sub(r"_([0-9a-f]{2})", lambda m: chr(int(m[1], 16)), table.removeprefix(_PROTO_TABLE))


def _registered_protos(lib: LibraryContext) -> set[str]:
    symbols, host = lib.binary.symbols, lib.host
    if not (loading.loads(lib) and symbols.mentions(_PROTO_TABLE)):
        return set()
    registrars = symbols.containing("8internal20AddDescriptorsRunner")
    is_imported = any(each.name in loading.tf_imports(lib) for each in registrars)
    own = symbols.replaceable(registrars) if host.is_global else []
    if not (is_imported or lib.context.loader.taken_over(own)):
        return set()
    tables = (each.name for each in symbols.containing(_PROTO_TABLE) if each.defined)
    exported = (name for name in tables if name.startswith(_PROTO_TABLE))
    return {name for name in exported if host.framework.definition(name) is None}


def _is_part(symbol: Symbol, kernel: Class) -> bool:
    return symbol.name == f"_ZTV{kernel.name}" or member_name(symbol.name, kernel.name) in _WORK


def _own_source(lib: LibraryContext, kernel: Class, parts: list[Symbol]) -> str:
    name = demangle_type(kernel.name).partition("<")[0].rpartition("::")[2]
    verbs = lib.host.header_verbs(name)
    if verbs is None and not lib.host.header_digest:
        if not any(p.defined and p.binding is Binding.GLOBAL for p in parts):
            raise Unreadable(
                f"this TensorFlow has no headers to say whether {name} is from them", WITH_HEADERS
            )
        return "It is not inline, so the library's is from its own source."
    if verbs is None:
        return "No header of TensorFlow's has this class, so the library's is from its own source."
    code = lib.info.code
    for method in (part for part in parts if part.defined and not part.name.startswith("_ZTV")):
        title = f"The library's {plain_name(method.name)}"
        if method.binding is Binding.GLOBAL:
            return f"{title} is not inline, so it is from its own source."
        for step in code.steps(method.address):
            if isinstance(step, CallInstruction):
                called = member_name(code.callee(step)[0], "N10tensorflow15OpKernelContextE") or ""
                verb = called.partition("_")[0]
                if verb.islower() and verb not in verbs:
                    return f"{title} calls {called}, which the one in TensorFlow's header does not."
            elif step.address and _SOURCE_FILE.fullmatch(text := lib.binary.text_at(step.address)):
                return f"{title} is from {text}, and not from TensorFlow's header."
    return ""
