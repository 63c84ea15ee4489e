"""Rules about compiler settings that change the names of C++ functions."""

from collections.abc import Iterator

from abicheck.abi.build_profile import LIBCXX, LIBSTDCXX, read_library_profile
from abicheck.advice.for_library import rebuild, switch_or_rebuild
from abicheck.analysis import loading
from abicheck.analysis.context import LibraryContext
from abicheck.analysis.missing_symbols.decision import Cause
from abicheck.analysis.missing_symbols.in_library import missing_by_cause, reaches_tensorflow
from abicheck.analysis.releases import library_built_for
from abicheck.outcomes import Fix
from abicheck.rules.rule import Diagnostic, Rule, RuleFlag, unproven
from abicheck.rules.shared import missing_symbols


def _differs(lib: LibraryContext, cause: Cause, message: str, flag: str) -> Iterator[Diagnostic]:
    if missing := missing_by_cause(lib).get(cause):
        yield missing_symbols(missing, message, switch_or_rebuild(lib, flag))


def check_string_abi(lib: LibraryContext) -> Iterator[Diagnostic]:
    ours = lib.host.profile.cxx11_abi
    theirs, other = ("old", "new") if ours else ("new", "old")
    message = f"built with the {theirs} kind of C++ string; this TensorFlow has the {other} kind"
    return _differs(lib, Cause.STRING_ABI, message, f"-D_GLIBCXX_USE_CXX11_ABI={ours}")


def check_standard(lib: LibraryContext) -> Iterator[Diagnostic]:
    ours = lib.host.profile.cxx_standard
    imports = loading.tf_imports(lib) if missing_by_cause(lib) else []
    own = read_library_profile(lib.binary, imports).cxx_standard
    theirs = "C++14 or older" if ours >= 17 else "C++17 or newer"
    theirs = f"C++{own}" if own > 14 and max(own, ours) >= 20 else theirs
    message = f"compiled as {theirs}; this TensorFlow was compiled as C++{ours}"
    return _differs(lib, Cause.CXX_STANDARD, message, f"-std=c++{ours}")


def check_standard_library(lib: LibraryContext) -> Iterator[Diagnostic]:
    ours = lib.host.profile.stdlib
    theirs = LIBSTDCXX if ours == LIBCXX else LIBCXX
    message = f"built with the C++ library {theirs}; this TensorFlow uses {ours}"
    flag = f"Clang and -stdlib={ours}" if ours == LIBCXX else f"-stdlib={ours}"
    if missing := missing_by_cause(lib).get(Cause.STANDARD_LIBRARY):
        fixes = switch_or_rebuild(lib, flag)
        if theirs == LIBCXX and not library_built_for(lib).working:
            fixes.append(Fix("use the TensorFlow that it is for: 2.23 is the first with libc++"))
        yield missing_symbols(missing, message, fixes)
    elif _has_only(lib, theirs):
        risk = "It loads, but every class that holds a string or a container has another layout."
        yield unproven(message, rebuild(lib, flag), [risk])
    elif _has_private_old_strings(lib):
        yield Diagnostic(
            "has a hidden copy of libstdc++, whose strings this TensorFlow cannot share",
            rebuild(lib, "libstdc++ linked dynamically"),
            ["Each copy frees the other's empty string, so the process aborts while loading it."],
        )


def _has_only(lib: LibraryContext, stdlib: str) -> bool:
    """Whether a library that uses the C++ API shows that standard library, and not the other."""
    if lib.host.platform.only_stdlib or not (loading.uses_cxx_api(lib) and reaches_tensorflow(lib)):
        return False
    shown = {LIBCXX: "St3__1", LIBSTDCXX: "St7__cxx11"}
    return [name for name, sign in shown.items() if lib.binary.symbols.mentions(sign)] == [stdlib]


def _has_private_old_strings(lib: LibraryContext) -> bool:
    binary = lib.binary
    return (
        reaches_tensorflow(lib)
        and loading.uses_cxx_api(lib)
        and (lib.host.profile.stdlib, lib.host.profile.cxx11_abi) == (LIBSTDCXX, 0)
        and "libstdc++.so.6" not in binary.linkage.needed
        and not binary.symbols.mentions("_S_empty_rep_storage")
        and binary.has_constant(b"basic_string::_S_create")
    )


def check_template_mangling(lib: LibraryContext) -> Iterator[Diagnostic]:
    is_new = lib.host.profile.clang18_mangling
    ours = "this TensorFlow spells" if is_new else "it spells"
    message = f"compilers disagree about a template's name: only {ours} it as Clang 18 does"
    flag = "Clang 18" if is_new else "-fclang-abi-compat=17"
    return _differs(lib, Cause.TEMPLATE_MANGLING, message, flag)


RULES = [
    Rule(
        "cxx11-abi",
        "_GLIBCXX_USE_CXX11_ABI differs",
        "libstdc++ has two kinds of std::string, chosen by -D_GLIBCXX_USE_CXX11_ABI. A function "
        "that takes or returns one has a different symbol for each, so a library built with the "
        "other kind finds few of TensorFlow's functions. The published wheels use the old kind (0) "
        "up to 2.8 and the new kind (1) from 2.9. Use the TensorFlow that the library was built "
        "for, or rebuild with the flags from tf.sysconfig.get_compile_flags().",
        check_string_abi,
        flags=RuleFlag.DEPENDS_ON_RELEASE | RuleFlag.PROVES_OTHER_RELEASE,
        cause=Cause.STRING_ABI,
    ),
    Rule(
        "cxx-standard",
        "Compiled with another -std than TensorFlow",
        "From C++17, absl::string_view is std::string_view, and from C++20, absl::SourceLocation "
        "is std::source_location. Every function that takes one has another symbol before. The "
        "published wheels are C++14 up to 2.9, C++17 from 2.10 and C++20 from 2.23. Rebuild with "
        "TensorFlow's -std.",
        check_standard,
        flags=RuleFlag.DEPENDS_ON_RELEASE,
        cause=Cause.CXX_STANDARD,
    ),
    Rule(
        "cxx-stdlib",
        "Built with another C++ standard library than TensorFlow",
        "TensorFlow's Linux wheels use GCC's libstdc++ up to 2.22, and LLVM's libc++ (std::__1) "
        "from 2.23. Their types have other names and layouts, so a library works on one side of "
        "that change only. Use the TensorFlow that it was built for, or rebuild with TensorFlow's "
        "library. With the old string ABI, a hidden static copy of libstdc++ counts as another "
        "library too: it aborts while loading.",
        check_standard_library,
        flags=RuleFlag.DEPENDS_ON_RELEASE,
        cause=Cause.STANDARD_LIBRARY,
    ),
    Rule(
        "template-mangling",
        "Clang 18's template mangling on one side only",
        "Clang 18 changed the symbols of some templates, such as the one behind abseil's "
        "LOG(INFO) << 1. If only one side spells them that way, they are undefined. Build with "
        "Clang 18 for a TensorFlow that was, and add -fclang-abi-compat=17 for one that was not.",
        check_template_mangling,
        flags=RuleFlag.DEPENDS_ON_RELEASE,
        cause=Cause.TEMPLATE_MANGLING,
    ),
]
