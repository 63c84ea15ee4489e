"""The rule for resource types that a library and TensorFlow would identify differently."""

import re
from collections.abc import Iterator

from abicheck.advice.for_library import rebuild
from abicheck.analysis import loading
from abicheck.analysis.context import LibraryContext
from abicheck.analysis.missing_symbols.in_library import reaches_tensorflow
from abicheck.binary.model import Binding, Symbol, name_bytes
from abicheck.cxx.mangling import demangle_type
from abicheck.errors import Unreadable
from abicheck.rules.rule import Diagnostic, Rule
from abicheck.tensorflow.host import WITH_HEADERS

_IDENTITY = "_ZZN10tensorflow9TypeIndex4MakeI"
_IDENTITY_OF = re.compile(rf"{_IDENTITY}NS_((?:\d+[A-Za-z_]+)+)EEES0_\w+hash_bit")
_NO_RTTI = b"[RTTI disabled]"
_USES_RESOURCES = re.compile(r"11ResourceMgr|14ResourceHandle|18MakeResourceHandle")


def check(lib: LibraryContext) -> Iterator[Diagnostic]:
    """Report a library that uses resources, if its type identities will not match TensorFlow's."""
    if not reaches_tensorflow(lib) or not any(map(_USES_RESOURCES.search, loading.tf_imports(lib))):
        return
    identities = lib.binary.symbols.containing(_IDENTITY)
    if lib.host.profile.types_by_address is None:
        raise Unreadable(
            "this TensorFlow has no type_index.h to say how it compares types", WITH_HEADERS
        )
    if lib.host.profile.types_by_address:
        if not any(symbol.binding is Binding.UNIQUE for symbol in identities):
            yield from _check_shared_types(lib)
    elif lib.binary.has_constant(_NO_RTTI) and _keeps_own_identities(lib, identities):
        yield Diagnostic(
            "built with -fno-rtti, so its resource types are not TensorFlow's",
            rebuild(lib, "-frtti"),
            ["Looking up a variable or a table fails with 'wrong type'."],
        )


def _keeps_own_identities(lib: LibraryContext, identities: list[Symbol]) -> bool:
    """Whether the library identifies one of TensorFlow's types with its own code."""
    if not identities:  # hidden, so they cannot be TensorFlow's
        return True
    if lib.host.is_global:  # TensorFlow's copies of the same functions take over
        return False
    for symbol in identities:
        type_name = _type_of(symbol.name)
        if type_name and lib.host.vtable(type_name, loading.tf_libraries(lib)):
            return True
    return False


def _type_of(identity: str) -> str:
    """Return the mangled class in `tensorflow::` that a `hash_bit` symbol stands for, or ""."""
    match = _IDENTITY_OF.fullmatch(identity)
    return f"N10tensorflow{match[1]}E" if match else ""


def _check_shared_types(lib: LibraryContext) -> Iterator[Diagnostic]:
    """Yield an error if the library uses a resource type that TensorFlow also identifies.

    A type is known by the address of a static byte, which only GNU_UNIQUE shares. Deriving from
    it is a use too, since TensorFlow's ops look a table, a reader or a queue up by its base.
    """
    binary = lib.binary
    for library in lib.host.framework_first():
        for symbol, _ in library.exports.starting_with(_IDENTITY):
            name = _type_of(symbol)
            if name and _refers_to(lib, name):
                yield Diagnostic(
                    "its resource types will not compare equal to TensorFlow's",
                    rebuild(lib, "GCC and default symbol visibility"),
                    [f"Looking up a {demangle_type(name)} fails: 'Expected {name} got {name}'."],
                )
                return
    if binary.has_constant(_NO_RTTI):
        raise Unreadable(
            "without RTTI, the resource types that it uses cannot be told", "build it with -frtti"
        )


def _refers_to(lib: LibraryContext, type_name: str) -> bool:
    """Whether the library imports a type's typeinfo, or has its mangled name as a string."""
    symbols = f"_ZTI{type_name}", f"_ZTS{type_name}"
    has_symbol = any(map(lib.binary.symbols.mentions, symbols))
    return has_symbol or lib.binary.has_constant(name_bytes(type_name))


RULES = [
    Rule(
        "type-identity",
        "The library's resource types will not match TensorFlow's",
        "TensorFlow checks a resource's type on every look-up. Up to 2.2 it compares the address "
        "of a variable that the whole process must share, and hiding symbols or building with "
        "Clang prevents that sharing. Later releases hash the type's name, which -fno-rtti leaves "
        "out of a library. The symptom is the error 'Trying to access resource using the wrong "
        "type'.",
        check,
    )
]
