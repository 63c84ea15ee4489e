"""Tells the libraries that a package can do without from those that it cannot.

A user has no maintainer's list of exclusions, so the package's own files have to tell.
"""

import posixpath
import re
from collections import defaultdict
from fnmatch import fnmatchcase

from abicheck.abi.names import is_plugin
from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext, LibraryContext, analysis
from abicheck.analysis.variants import without_variant, without_version
from abicheck.library.load_order import installed_path

_LITERAL = re.compile(r"""["'/]([\w.{}%*-]{0,200}\.so(?:\.[\w.{}%*]*|\*)?)["']""")
_PLACEHOLDER = re.compile(r"\{[^}]*\}|%\w")


def is_unnamed(context: CheckContext, path: str) -> bool:
    """Whether a package names others of its libraries, and never the one at `path`."""
    if not (named := _named(context)) or path in named:
        return False
    name = posixpath.basename(path).encode(errors="surrogateescape")
    openers = (x.binary for x in context.artifact.libraries if x.path in named)
    return not any(binary.is_readable and binary.has_constant(name) for binary in openers)


def is_unused(lib: LibraryContext) -> bool:
    return _has_core(lib.context) and is_unnamed(lib.context, lib.path)


def is_never_loaded(lib: LibraryContext) -> bool:
    is_left_out = is_unused(lib) or _is_stray_copy(lib)
    return is_left_out and lib.path not in loading.dependencies(lib.context)


def is_beside_the_point(lib: LibraryContext) -> bool:
    """Whether a package names other libraries' files, and neither this one's nor a user's of it.

    It may still be loaded by a name that is put together, so this only orders a report.
    """
    context = lib.context
    opened = _spelled_out(context) if context.artifact.is_packaged else []
    scopes = (loading.load(each).scope for each in opened)
    return bool(opened) and not any(context.objects.get(lib.path) in scope for scope in scopes)


@analysis
def _spelled_out(context: CheckContext) -> list[LibraryContext]:
    """List the plugins, the Python modules, and the libraries whose file the Python names."""
    files = {lib.info.file_name for lib in context.libraries}
    # One that is a whole name is not also the end of another.
    patterns = {x[1:] if x[1:] in files else x for x in _file_patterns(context)}
    found = [
        lib
        for lib in context.libraries
        if is_plugin(lib.path)
        or any(fnmatchcase(lib.info.file_name, pattern) for pattern in patterns)
        or lib.binary.symbols.mentions("PyInit_")
    ]
    return found if any(lib.info.uses_tensorflow for lib in found) else []


def variants_of(lib: LibraryContext) -> list[LibraryContext]:
    """List the libraries beside one that differ from it only in a version, or as avx2 does."""
    return [x for x in _by_variant(lib.context)[without_variant(lib.path)] if x is not lib]


def is_an_alternative(lib: LibraryContext) -> bool:
    """Whether a package has variants of a library, and so does not depend on what that one lacks.

    Either one of them loads, or each is for another version of something that users supply.
    """
    is_covered = any(
        loading.loads(each)
        or (
            without_version(each.path) == without_version(lib.path)
            and _unsupplied(each).isdisjoint(_unsupplied(lib))
        )
        for each in variants_of(lib)
    )
    return _has_core(lib.context) and is_covered and not is_plugin(lib.path)


def awaits_a_preload(lib: LibraryContext) -> bool:
    """Whether a library is one of several, each for a version of something that Python loads."""
    libraries = lib.context.libraries
    family = [x for x in libraries if without_version(x.path) == without_version(lib.path)]
    return (
        len(family) > 1
        and not is_plugin(lib.path)
        and any(x.info.uses_tensorflow and loading.loads(x) for x in libraries)
        and any("RTLD_GLOBAL" in text for text in loading.python_sources(lib.context).values())
    )


def other_framework(lib: LibraryContext) -> str:
    """Name the package, such as torch, that is imported first and has a library that it lacks."""
    if lib.info.uses_tensorflow or not _has_core(lib.context):
        return ""
    stems = {re.split("[^a-z]", x.removeprefix("lib"))[0] for x in loading.lacking_libraries(lib)}
    return min(stems & loading.preloaded(lib).other_packages, default="")


@analysis
def _has_core(context: CheckContext) -> bool:
    """Whether a package has a library that uses TensorFlow and has the libraries that it needs."""
    users = (lib for lib in context.libraries if lib.info.uses_tensorflow)
    return context.artifact.is_packaged and any(not _unsupplied(lib) for lib in users)


def _unsupplied(lib: LibraryContext) -> set[str]:
    return {
        x for x in loading.lacking_libraries(lib) if not lib.context.settings.external_library(x)
    }


@analysis
def _by_variant(context: CheckContext) -> dict[str, list[LibraryContext]]:
    found = defaultdict(list)
    for lib in context.libraries:
        found[without_variant(lib.path)].append(lib)
    return found


def _is_stray_copy(lib: LibraryContext) -> bool:
    """Whether a library lies outside the Python packages, and one of them has its namesake."""
    name, context = lib.info.file_name, lib.context
    copies = [x for x in context.artifact.libraries if posixpath.basename(x.path) == name]
    if len(copies) < 2 or is_plugin(lib.path):
        return False
    packages = {source.partition("/")[0] for source in loading.python_sources(context)}
    inside = [x.path for x in copies if installed_path(x).partition("/")[0] in packages]
    return bool(inside) and lib.path not in inside


@analysis
def _named(context: CheckContext) -> set[str]:
    """Return the plugins, and the libraries that the Python imports, names or builds a name for."""
    artifact, words, patterns = context.artifact, set[str](), _file_patterns(context)
    for text in loading.python_sources(context).values():
        words.update(re.findall(r"\w+", _LITERAL.sub(" ", text)))
    names = {path: posixpath.basename(path) for path in (*artifact.paths, *artifact.links)}
    return {
        path
        for path, name in names.items()
        if (artifact.is_packaged and is_plugin(path))
        or {(stem := name.partition(".")[0]), stem.removeprefix("lib")} & words
        or any(fnmatchcase(name, pattern) for pattern in patterns)
    }


@analysis
def _file_patterns(context: CheckContext) -> set[str]:
    """Return globs for the files that the Python spells. A literal may be only a name's end."""
    ends = (x for text in loading.python_sources(context).values() for x in _LITERAL.findall(text))
    return {"*" + _PLACEHOLDER.sub("*", end) for end in ends}
