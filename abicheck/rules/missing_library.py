import posixpath
import re
import shlex
from collections.abc import Iterator

from abicheck.abi import names
from abicheck.analysis import loading, optional
from abicheck.analysis.context import LibraryContext
from abicheck.results import Fix
from abicheck.rules import advice
from abicheck.rules.rule import Diagnostic, Rule, RuleFlag, SuppliedByUsers
from abicheck.tensorflow.host import Host

_SUPPLY_ON_MACOS = Fix("install it at that path, or ship it in the wheel with delocate")


def check(lib: LibraryContext) -> Iterator[Diagnostic | SuppliedByUsers]:
    from_system = []
    local = {missing.name: missing.only_here for missing in loading.load(lib).missing_libraries}
    for name in loading.lacking_libraries(lib):
        if entry := lib.context.external_library(name):
            yield SuppliedByUsers(entry)
        elif posixpath.basename(name) in loading.paths_by_name(lib.context) and _is_searched(
            name, lib
        ):
            diagnostic = _off_the_path(lib, name)
            yield diagnostic if names.is_library(name) else advice.unless_unused(diagnostic, lib)
        elif names.is_library(name):
            yield _of_another_tensorflow(lib, name)
        elif local[name]:
            yield _weighed(_only_here(name, local[name]), lib)
        else:
            from_system.append(name)
    if from_system:
        message = (
            f"needs {advice.sample(from_system, 5)}, which {lib.context.loader.description} lacks"
        )
        supply = _SUPPLY_ON_MACOS if lib.host.is_macos else advice.SUPPLY_LIBRARY
        fixes = [supply, Fix(f"if users supply it: {advice.external_options(from_system)}")]
        yield _weighed(Diagnostic(message, fixes, advice.about_libcxx(from_system)), lib)
    yield from _check_libpython(lib)


def _of_another_tensorflow(lib: LibraryContext, name: str) -> Diagnostic:
    loaded, fixes = _loaded_names(lib.host), advice.switch_or_rebuild(lib)
    if name in loaded:
        why = "The file is there, but it has no SONAME and is on no search path."
        return Diagnostic(
            f"needs {name}, which this TensorFlow does not offer to libraries", fixes, [why]
        )
    evidence = [f"TensorFlow has {advice.sample(loaded)}"]
    evidence += (
        ["It was built for TensorFlow 1."] if re.search(r"\.so\.1$|\.1\.dylib$", name) else []
    )
    return Diagnostic(f"needs {name}, which this TensorFlow does not have", fixes, evidence)


def _check_libpython(lib: LibraryContext) -> Iterator[Diagnostic | SuppliedByUsers]:
    """Warn of a need of libpython, unless it is known which Python loads the files."""
    context = lib.context
    if not lib.fits_machine or (lib.host.program and context.artifact.other_files is None):
        return
    needed = lib.binary.linkage.needed
    for name in (name for name in needed if name.startswith("libpython3") and ".so" in name):
        if entry := context.external_library(name):
            yield SuppliedByUsers(entry)
        elif name not in loading.lacking_libraries(lib) and name not in loading.paths_by_name(
            context
        ):
            yield Diagnostic(
                f"needs {name}, which many Pythons do not load",
                [
                    Fix("link it without -lpython: the interpreter supplies those symbols"),
                    Fix("put the lib folder of your Python on LD_LIBRARY_PATH"),
                ],
                ["Debian's and conda's are linked statically. There, it may not load."],
                severity="warning",
            )


def _loaded_names(host: Host) -> list[str]:
    """dyld knows a loaded library by its install name, whatever its file is called."""
    return [(host.is_macos and each.linkage.soname) or each.name for each in host.libraries]


def _is_searched(name: str, lib: LibraryContext) -> bool:
    return name.startswith("@rpath/") if lib.host.is_macos else "/" not in name


def _off_the_path(lib: LibraryContext, name: str) -> Diagnostic:
    file = loading.paths_by_name(lib.context)[posixpath.basename(name)]
    origin = "@loader_path" if lib.host.is_macos else "$ORIGIN"
    start = posixpath.dirname(lib.path) or "."
    steps = posixpath.relpath(posixpath.dirname(file) or ".", start)
    return Diagnostic(
        f"needs {name}, which is in the package but not on its search path",
        [Fix(f"link with -Wl,-rpath,{shlex.quote(f'{origin}/{steps}')}")],
        [f"the file is {file}"],
    )


def _only_here(name: str, path: str) -> Diagnostic:
    ship = Fix("ship it in the wheel", f"auditwheel repair --exclude {names.FRAMEWORK}.so.2 WHEEL")
    return Diagnostic(
        f"needs {name}, which is not in the wheel",
        [ship, Fix(f"if users supply it: {advice.external_options([name])}")],
        [f"Only this machine has it, at {path}.", *advice.about_libcxx([name])],
    )


def _weighed(diagnostic: Diagnostic, lib: LibraryContext) -> Diagnostic:
    if package := optional.other_framework(lib):
        message = f"a library that is for {package} cannot load without it"
        return advice.as_optional(
            diagnostic, message, f"nothing to do, unless you use it with {package}"
        )
    if not (optional.is_an_alternative(lib) or optional.is_unused(lib)):
        return diagnostic
    message = "a library that may be optional lacks a system library"
    return advice.as_optional(diagnostic, message, "install it only if you use that feature")


NOT_FOUND = Rule(
    "missing-library",
    "A needed library is nowhere on its search path",
    "The loader looks for each needed library among those already loaded, then on RPATH, "
    "LD_LIBRARY_PATH and RUNPATH, then in the system's folders, and fails with 'cannot open "
    "shared object file'. Install it or ship it in the wheel. If users are meant to supply it, "
    "as with CUDA or FFmpeg, list it under external-libraries.",
    check,
    flags=RuleFlag.ABOUT_LOADING | RuleFlag.SECONDARY,
)
RULES = [NOT_FOUND]
