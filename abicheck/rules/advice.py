"""The evidence and the fixes that several rules share."""

import shlex
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from abicheck.abi import names
from abicheck.analysis import loading, optional
from abicheck.analysis.context import LibraryContext, analysis
from abicheck.analysis.missing_symbols.lookup import MissingSymbolInfo
from abicheck.analysis.releases import library_built_for
from abicheck.cxx.mangling import readable
from abicheck.db import catalogue
from abicheck.db.catalogue import Release
from abicheck.db.releases import FLAVORS, PublishedBuild, releases
from abicheck.inputs.environment import environment_at
from abicheck.inputs.origin import rebuild_arguments
from abicheck.library.built_for import InferredReleases
from abicheck.platforms.target import TargetPython, spans, target_of
from abicheck.results import Fix
from abicheck.rules.rule import Diagnostic
from abicheck.tensorflow.files import Installer
from abicheck.tensorflow.host import Host

REBUILD = Fix("rebuild it, in the folder of its sources", "abicheck rebuild")
SUPPLY_LIBRARY = Fix("install the package that provides it, or put its folder on LD_LIBRARY_PATH")


def other_builds(origin: InferredReleases, host: Host) -> int:
    """The working builds, less the one at hand."""
    this = (host.distribution, host.version) if host.installer is Installer.PIP else None
    return origin.working & ~releases().where(lambda b: (b.distribution, b.version) == this)


@analysis
def _sources(lib: LibraryContext) -> list[str]:
    return rebuild_arguments(lib.context.artifact, lib.info.location)


def rebuild(lib: LibraryContext, flag: str = "", purpose: str = "") -> list[Fix]:
    """`flag` is what the cure comes down to."""
    host, sources = lib.host, _sources(lib)
    advice = f"{'rebuild it from its sources' if sources else REBUILD.advice} {purpose}".strip()
    if lib.context.artifact.is_just_built:
        return [_after_rebuild(lib, flag, purpose)]
    is_arm = host.machine == "aarch64"
    if host.is_macos or (is_arm and not host.is_published):
        advice = f"rebuild it from its sources {purpose}".strip()
        return [Fix(f"{advice}, with {flag}" if flag else advice)]
    tensorflow = ["--tf", tf_argument(host)]
    if is_arm:  # which is built for on another machine, where this environment is not
        tensorflow = ["--tf", f"{host.distribution}=={host.version}", "--machine", host.machine]
        advice += ", on x86-64 Linux"
    command = shlex.join(["abicheck", "rebuild", *sources, *tensorflow])
    return [Fix(advice, command, flag and f"in your own build, use {flag}")]


def _after_rebuild(lib: LibraryContext, flag: str, purpose: str) -> Fix:
    if lib.info.stamp:
        return Fix(f"change its build {f'to use {flag}' if flag else purpose or 'or its sources'}")
    if ".libs/" in lib.path:
        return Fix(f"bundle another build of it {purpose}".strip())
    return Fix("have its project's build make this library too, with --command or a target")


def tf_argument(host: Host) -> str:
    """A virtual environment's folder says the same as the long path to its TensorFlow."""
    prefix = Path(host.program or "").parent.parent
    is_its_own = host.program and not host.root and (prefix / "pyvenv.cfg").exists()
    if is_its_own and Path(host.site).resolve() in environment_at(prefix).sites:
        return str(prefix)
    return host.source.argument()


def install(host: Host, advice: str, pin: str | None, *extensions: Release) -> Fix:
    """Return the fix that installs or locks the TensorFlow of `pin`, if any, and these."""
    from abicheck.tensorflow.destination import Destination

    return Destination.of(host).fix(advice, pin, extensions)


def other_releases(advice: str, command: str = "") -> Fix:
    return Fix(advice, command, changes_releases=True)


def working_release(lib: LibraryContext) -> list[Fix]:
    """The smallest change: another release of the extension, on this TensorFlow."""
    host, metadata = lib.host, lib.context.artifact.metadata
    tensorflow, target = (
        Release(host.distribution, host.version),
        target_of(host.python, host.machine),
    )
    for release in _made_for(metadata.name, tensorflow, target) if host.is_published else ():
        if release.version != metadata.version:
            return [install(host, f"{release} is made for this TensorFlow", None, release)]
    return []


@lru_cache
def _made_for(name: str, tensorflow: Release, target: TargetPython) -> list[Release]:
    package = catalogue.package(name)
    found = catalogue.surest_first(package.available(target) if package else (), tensorflow.minor)
    return [each for each in found if each.works_with(tensorflow.name, tensorflow.version)]


@lru_cache
def _pythons_of_builds(target: TargetPython) -> dict[PublishedBuild, list[str]]:
    wheels = {(r.name, r.version): r.wheels for r in catalogue.tensorflows(target)}
    return {
        b: target.pythons(wheels.get((b.distribution, b.version), {})) for b in releases().builds
    }


def search_for_release(lib: LibraryContext, advice: str) -> list[Fix]:
    """Advise another release of the package, or `match` if the catalogue has none."""
    metadata = lib.context.artifact.metadata
    if not (metadata.name and metadata.version and lib.host.has_python):
        return []
    others = f"{metadata.name}!={metadata.version}"
    words = ["abicheck", "match", others, "--tf", lib.host.source.argument()]
    words += ["--platform", lib.host.machine] if lib.host.is_macos else []
    return working_release(lib) or [other_releases(advice, shlex.join(words))]


def switch_to(builds: int, host: Host, reason: str) -> list[Fix]:
    """Advise one of these builds that has a wheel here, or else the Python that it takes."""
    table = releases()
    if not host.has_python:
        wheel = table.pin(builds, FLAVORS[1])
        link = f"{reason}: link the program to the libraries inside the wheel {wheel}"
        return [other_releases(link)] if wheel else []
    pythons = _pythons_of_builds(target_of(None, host.machine))
    installable = table.where(
        lambda b: host.python in pythons[b] if host.python else bool(pythons[b])
    )
    if pin := table.pin(builds & installable, names.flavor_of(host.distribution)):
        return [install(host, reason, pin)]
    if others := spans(python for build in table.members(builds) for python in pythons[build]):
        return [
            other_releases(f"{reason}, which has no wheel for Python {host.python}: use {others}")
        ]
    return []


def switch_or_rebuild(lib: LibraryContext, flag: str = "") -> list[Fix]:
    """Another release of it, the TensorFlow that it was built for, and a rebuild."""
    host, origin, table = lib.host, library_built_for(lib), releases()
    builds = other_builds(origin, host)
    if host.is_published and (flag or builds & ~table.of_minor(host.minor)):
        builds &= ~table.of_minor(host.minor)
    verb = "was built for" if origin.evidence else "loads on"
    switch = switch_to(builds, host, f"it {verb} TensorFlow {table.describe(builds)}")
    if flag or any(fix.command for fix in switch):
        other = working_release(lib)
    else:
        other = search_for_release(lib, f"look for a release made for TensorFlow {host.minor}")
    return best_first(lib, other, switch, flag)


def best_first(
    lib: LibraryContext, other: list[Fix], switch: list[Fix], flag: str = ""
) -> list[Fix]:
    """Order the fixes: another release of the extension, another TensorFlow, a rebuild."""
    if (
        not lib.host.has_python
    ):  # a program is bound to its TensorFlow, and the op is what can change
        return [*rebuild(lib, flag), *switch]
    return [*other, *switch, *rebuild(lib, flag)]


def once_loaded(lib: LibraryContext, outcome: str) -> str:
    """Say what goes wrong after loading, of a library that may not get so far."""
    if loading.loads(lib):
        return f"It will load, then {outcome}."
    return f"Even if it could load, it would {outcome}."


def unless_unused(diagnostic: Diagnostic, lib: LibraryContext) -> Diagnostic:
    """Turn an error about loading into a warning, if the package never uses the library."""
    if diagnostic.severity != "error" or not optional.is_unused(lib):
        return diagnostic
    message = "a library that no Python file of the package names cannot load"
    return as_optional(diagnostic, message, "nothing to do, unless you load it yourself")


def as_optional(diagnostic: Diagnostic, message: str, advice: str) -> Diagnostic:
    """The warning that stands for a fault in a library that its package can do without."""
    evidence = [f"it {diagnostic.message}"]
    return Diagnostic(message, [Fix(advice)], evidence, diagnostic.symbols, "warning", True)


def missing_symbols(
    missing: Sequence[MissingSymbolInfo], message: str, fixes: list[Fix], *context: str
) -> Diagnostic:
    """A fault that shows one missing symbol, beside the nearest that TensorFlow does export."""
    clearest = min(
        missing,
        key=lambda a: (
            not a.abi_variant,
            len(a.differences),
            not a.overloads,
            len(a.symbol),
            a.symbol,
        ),
    )
    others = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
    evidence = [*context, f"it needs        {readable(clearest.symbol)}{others}"]
    if clearest.held_by and clearest.held_by not in message:
        evidence.append(f"TensorFlow has it in {clearest.held_by}, where it is not looked for")
    elif nearest := clearest.nearest:
        evidence.append(f"TensorFlow has  {readable(nearest)}")
    return Diagnostic(message, fixes, evidence, [info.symbol for info in missing])


def about_libcxx(libraries: Sequence[str]) -> list[str]:
    if not any(name.startswith(("libc++.so", "libc++abi.so")) for name in libraries):
        return []
    return ["No manylinux policy has libc++. Link it statically, as `abicheck rebuild` does."]


def external_options(libraries: Sequence[str]) -> str:
    return " ".join(f"--external-library {shlex.quote(name)}" for name in libraries)


def sample(items: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
