import posixpath
import re
import shlex
from collections.abc import Iterator

from abicheck.abi import names
from abicheck.analysis.context import Subject
from abicheck.results import Fix
from abicheck.rules.advice import (
    SUPPLY_LIBRARY,
    as_optional,
    external_options,
    sample,
    switch_or_rebuild,
    unless_unused,
)
from abicheck.rules.rule import Excused, Fault, Rule, Trait
from abicheck.tensorflow.host import Host

_SUPPLY_ON_MACOS = Fix("install it at that path, or ship it in the wheel with delocate")


def check(subject: Subject) -> Iterator[Fault | Excused]:
    from_system = []
    local = {missing.name: missing.only_here for missing in subject.load.missing_libraries}
    for name in subject.lacking_libraries:
        if entry := subject.case.external_library(name):
            yield Excused(entry)
        elif posixpath.basename(name) in subject.case.file_names and _is_searched(name, subject):
            fault = _off_the_path(subject, name)
            yield fault if names.is_library(name) else unless_unused(fault, subject)
        elif names.is_library(name):
            yield _of_another_tensorflow(subject, name)
        elif local[name]:
            yield _weighed(_only_here(name, local[name]), subject)
        else:
            from_system.append(name)
    if from_system:
        message = f"needs {sample(from_system, 5)}, which {subject.case.loader.description} lacks"
        supply = _SUPPLY_ON_MACOS if subject.host.is_macos else SUPPLY_LIBRARY
        fixes = [supply, Fix(f"if users supply it: {external_options(from_system)}")]
        yield _weighed(Fault(message, fixes), subject)
    yield from _check_libpython(subject)


def _of_another_tensorflow(subject: Subject, name: str) -> Fault:
    loaded, fixes = _loaded_names(subject.host), switch_or_rebuild(subject)
    if name in loaded:
        why = "The file is there, but it has no SONAME and is on no search path."
        return Fault(
            f"needs {name}, which this TensorFlow does not offer to libraries", fixes, [why]
        )
    evidence = [f"TensorFlow has {sample(loaded)}"]
    evidence += (
        ["It was built for TensorFlow 1."] if re.search(r"\.so\.1$|\.1\.dylib$", name) else []
    )
    return Fault(f"needs {name}, which this TensorFlow does not have", fixes, evidence)


def _check_libpython(subject: Subject) -> Iterator[Fault | Excused]:
    """Only for installed files is it known which Python will load them."""
    case = subject.case
    if not subject.fits_machine or (subject.host.program and case.artifact.other_files is None):
        return
    needed = subject.binary.linkage.needed
    for name in (name for name in needed if name.startswith("libpython3") and ".so" in name):
        if entry := case.external_library(name):
            yield Excused(entry)
        elif name not in subject.lacking_libraries and name not in case.file_names:
            yield Fault(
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


def _is_searched(name: str, subject: Subject) -> bool:
    return name.startswith("@rpath/") if subject.host.is_macos else "/" not in name


def _off_the_path(subject: Subject, name: str) -> Fault:
    file = subject.case.file_names[posixpath.basename(name)]
    origin = "@loader_path" if subject.host.is_macos else "$ORIGIN"
    start = posixpath.dirname(subject.library.path) or "."
    steps = posixpath.relpath(posixpath.dirname(file) or ".", start)
    return Fault(
        f"needs {name}, which is in the package but not on its search path",
        [Fix(f"link with -Wl,-rpath,{shlex.quote(f'{origin}/{steps}')}")],
        [f"the file is {file}"],
    )


def _only_here(name: str, path: str) -> Fault:
    ship = Fix("ship it in the wheel", f"auditwheel repair --exclude {names.FRAMEWORK}.so.2 WHEEL")
    return Fault(
        f"needs {name}, which is not in the wheel",
        [ship, Fix(f"if users supply it: {external_options([name])}")],
        [f"Only this machine has it, at {path}."],
    )


def _weighed(fault: Fault, subject: Subject) -> Fault:
    if subject.case.has_core and (package := subject.other_framework):
        message = f"a library that is for {package} cannot load without it"
        return as_optional(fault, message, f"nothing to do, unless you use it with {package}")
    if not (subject.is_an_alternative or subject.is_unused):
        return fault
    message = "a library that may be optional lacks a system library"
    return as_optional(fault, message, "install it only if you use that feature")


NOT_FOUND = Rule(
    "missing-library",
    "A needed library is nowhere on its search path",
    "The loader looks for each needed library among those already loaded, then on RPATH, "
    "LD_LIBRARY_PATH and RUNPATH, then in the system's folders, and fails with 'cannot open "
    "shared object file'. Install it or ship it in the wheel. If users are meant to supply it, "
    "as with CUDA or FFmpeg, list it under external-libraries.",
    check,
    traits=Trait.ABOUT_LOADING | Trait.SECONDARY,
    method="A wheel is judged as its users will get it: `LD_LIBRARY_PATH`, and search paths that "
    "lead to neither `$ORIGIN` nor a system folder, do not count. "
    "A need of libpython is a warning, unless the files are installed for a known Python.",
)
RULES = [NOT_FOUND]
