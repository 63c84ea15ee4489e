"""Which C++ runtime serves each part of a library's exceptions, casts and streams.

A TensorFlow that is built with libc++ exports that, and libc++abi, but hides its unwinder. A
library can so end up with parts of two runtimes.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from abicheck.abi.build_profile import GCC_UNWINDER, LLVM_UNWINDER, PERSONALITY, own_unwinder
from abicheck.analysis import loading
from abicheck.analysis.context import LibraryContext
from abicheck.binary.model import Import
from abicheck.library.info import InfoKind
from abicheck.loader.model import SharedObject

_THROWS = re.compile(
    r"__cxa_(re)?throw$|_ZSt17rethrow_exception"
    r"|_ZNK?St3__1(\dsto\w+|\d+__throw_|4__fs|6thread|\w+2atEm)"
)
_RAISE, _LIBUNWIND = "_Unwind_RaiseException", "libunwind.so.1"
_EXCEPTION_POINTERS = "_ZSt17current_exceptionv", "_ZSt17rethrow_exceptionSt13exception_ptr"
# What follows the start of a handler that libc++'s headers or the compiler wrote
_NOT_THE_AUTHORS = re.compile(r"_and_consider_rethrow|^_ZSt9terminatev$")
_NUMBER_FORMATTER = b"NSt3__17num_putIcNS_19ostreambuf_iterator"  # these two are names of types
_STANDARD_STREAM = b"NSt3__111__stdoutbufIcEE"


class Split(NamedTuple):
    symbol: str  # whose provider has another unwinder than the library
    provider: SharedObject
    theirs: str
    ours: str


def split_exceptions(lib: LibraryContext) -> Split | None:
    """Find a part of a library's exception handling that works with another unwinder."""
    if not lib.binary.symbols.mentions("__cxa_") or not (ours := _unwinder_of_library(lib)):
        return None
    throwing = [each.name for each in lib.binary.symbols.imports if _THROWS.match(each.name)]
    for name in (PERSONALITY, "__cxa_throw", *throwing):
        if (provider := provider_of(lib, name)) and (theirs := _unwinder_of(lib, provider)) != ours:
            return Split(name, provider, theirs, ours)
    return None


def split_exception_pointers(lib: LibraryContext) -> str | None:
    """Name a function for std::exception_ptr that is TensorFlow's, while the handlers are not.

    Each copy of libc++abi keeps its own list of the exceptions that are being handled.
    """
    catcher = provider_of(lib, "__cxa_begin_catch")
    if catcher and catcher.role == "host":
        return None
    providers = {name: provider_of(lib, name) for name in _EXCEPTION_POINTERS}
    return next((name for name, x in providers.items() if x and x.role == "host"), None)


def catches_exceptions(lib: LibraryContext) -> bool:
    """Whether a library has a handler of its author's that does not just throw again."""

    def count() -> bool:
        callees = list(lib.info.code.imported_callees())
        begun = (then for first, then in pairwise([*callees, ""]) if first == "__cxa_begin_catch")
        handlers = sum(not _NOT_THE_AUTHORS.search(then) for then in begun)
        return handlers > callees.count("__cxa_rethrow")

    # With a runtime of its own, those calls have no names. It may well catch.
    is_named = any(each.name == "__cxa_begin_catch" for each in lib.binary.symbols.imports)
    if is_named:
        return lib.info.attempt(InfoKind.CODE, count, True)
    return not any(each.name == PERSONALITY for each in lib.binary.symbols.imports)


def casts_with_libstdcxx(lib: LibraryContext) -> bool:
    """Whether libstdc++'s dynamic_cast would be given the typeinfo of TensorFlow's libc++abi."""
    provider = provider_of(lib, "__dynamic_cast") if loading.uses_cxx_api(lib) else None
    return bool(provider and provider.provider.linkage.soname.startswith("libstdc++"))


def formats_with_unprepared_locale(lib: LibraryContext) -> bool:
    """Whether its own libc++ would look up facets in TensorFlow's streams, by unset numbers.

    A libc++ numbers its facets when it makes its first locale. <iostream> has it do so on loading.
    """
    binary = lib.binary
    gets_streams = any("11OstreamView6stream" in name for name in loading.tf_imports(lib))
    has_own = gets_streams and binary.has_constant(_NUMBER_FORMATTER)
    is_replaced = has_own and (x := provider_of(lib, "_ZNSt3__15ctypeIcE2idE")) and x.role == "host"
    return has_own and not (is_replaced or binary.has_constant(_STANDARD_STREAM))


def provider_of(lib: LibraryContext, name: str) -> SharedObject | None:
    """Return the object that a library gets a symbol from, if it looks that symbol up at all."""
    symbols = lib.binary.symbols
    own = symbols.replaceable(x for x in symbols.containing(name) if x.name == name and x.defined)
    wanted = next((each for each in (*symbols.imports, *own) if each.name == name), None)
    return wanted and lib.context.loader.provider(wanted, loading.load(lib))


def _unwinder_of_library(lib: LibraryContext) -> str:
    if provider := provider_of(lib, "_Unwind_Resume") or provider_of(lib, _RAISE):
        is_llvm = provider.provider.linkage.soname == _LIBUNWIND
        if provider.binary is not lib.binary:
            return LLVM_UNWINDER if is_llvm else GCC_UNWINDER
    if lib.binary.has_constant(b"libunwind: "):
        return LLVM_UNWINDER
    # With no cleanup to resume from, it may have no unwinder at all.
    has_own = any(map(lib.binary.symbols.mentions, ("dl_iterate_phdr", "_dl_find_object")))
    return GCC_UNWINDER if has_own else ""


def _unwinder_of(lib: LibraryContext, provider: SharedObject) -> str:
    if provider.role == "host":
        return lib.host.profile.unwinder or GCC_UNWINDER
    if provider.binary is lib.binary:
        return _unwinder_of_library(lib)
    if provider.binary and (own := own_unwinder(provider.binary)):
        return own
    # A runtime that the library brings in is bound in the library's scope, not in its own.
    loader = lib.context.loader
    first = loader.provider(Import(_RAISE, 0, False), loading.load(lib))
    if not first or provider in loader.host_scope:
        return LLVM_UNWINDER if _LIBUNWIND in provider.provider.linkage.needed else GCC_UNWINDER
    if first.binary is lib.binary:
        return _unwinder_of_library(lib)
    return LLVM_UNWINDER if first.provider.linkage.soname == _LIBUNWIND else GCC_UNWINDER
