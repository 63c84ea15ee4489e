"""Rules about the versions of glibc and the C++ runtime that a library needs."""

import posixpath
from collections.abc import Iterator, Sequence

from abicheck import manylinux
from abicheck.elf.shared_object import SharedObject
from abicheck.facts.case import Subject
from abicheck.facts.signatures import readable
from abicheck.loader.objects import Object
from abicheck.rules.advice import REBUILD, external_options, sample, switch_or_rebuild
from abicheck.rules.rule import Fault, Rule
from abicheck.runtimes import describe_version, runtime_fix
from abicheck.tf import names

_OLDEST_BUILDABLE = 17


def _forced_by(elf: SharedObject | None, versions: Sequence[str]) -> list[str]:
    lines = []
    for version in manylinux.newest_versions(versions) or versions[:3]:
        imports = elf.symbols.imports if elf else []
        users = sorted((s.name for s in imports if s.version == version), key=len)
        shown = [*map(readable, users[:2]), *users[2:]]
        lines.append(describe_version(version) + (f", for {sample(shown, 2)}" if users else ""))
    return lines


def check_provider(subject: Subject) -> Iterator[Fault]:
    grouped: dict[tuple[Object, Object], list[str]] = {}
    for needer, version, provider in subject.load.missing_versions:
        grouped.setdefault((needer, provider), []).append(version)
    for (needer, provider), versions in grouped.items():
        name = posixpath.basename(provider.location)
        offered = provider.provider.linkage.defined_versions
        evidence = _forced_by(needer.elf, versions)
        if provider.role == "host":
            evidence.append(f"this TensorFlow's has {sample(sorted(offered))}")
            message, help = f"linked to another build of {name}", switch_or_rebuild(subject)
        else:
            families = {manylinux.split_version(version)[0] for version in versions}
            newest = [v for v in manylinux.newest_versions(offered) if v.split("_")[0] in families]
            where = provider.location if provider.elf else subject.case.runtime.system.description
            evidence.append(f"{where} goes up to {sample(newest or sorted(offered))}")
            message = f"needs a newer {name} than would be loaded"
            help = f"rebuild it for older systems: {REBUILD}\nor {runtime_fix(max(versions))}"
        yield Fault(message, help, evidence)


def _beyond(subject: Subject, policy: manylinux.Policy) -> list[str]:
    shipped = subject.case.file_names
    needs = subject.elf.symbols.version_needs
    return [n.version for n in needs if n.file not in shipped and not policy.allows(n.version)]


def check_tag(subject: Subject) -> Iterator[Fault]:
    case, machine = subject.case, subject.elf.machine
    platforms = case.artifact.metadata.platforms
    if not subject.is_native or not platforms:
        return
    if not any(platform.endswith(machine) for platform in platforms):
        yield Fault(
            f"is for Linux {machine}, but the wheel's tag says {platforms[0]}",
            f"retag it: python -m wheel tags --platform-tag linux_{machine} WHEEL",
            severity="warning",
        )
    minor = manylinux.glibc_minor(platforms)
    if minor is None:
        return
    policy = manylinux.policy(minor, machine)
    if policy.versions and (versions := _beyond(subject, policy)):
        honest = manylinux.oldest_policy(versions, machine)
        help = f"tag the wheel {honest.name if honest else 'linux'}_{machine}"
        if minor >= _OLDEST_BUILDABLE:
            help = f"rebuild it for older systems: {REBUILD}\nor {help}"
        yield Fault(
            f"needs a newer system than the {policy.name} tag promises",
            help,
            _forced_by(subject.elf, versions),
        )
    outsiders = [
        name
        for name, found in subject.load.scope[case.runtime.objects[subject.library.path]].items()
        if found.role == "system"
        and "-packages/" not in found.location
        and not (name in policy.libraries or manylinux.is_dynamic_loader(name))
        and not (names.is_library(name) or subject.is_external_library(name, "platform-tag"))
    ]
    if outsiders:
        yield Fault(
            f"needs {sample(outsiders)}, which the {policy.name} tag does not promise",
            f"ship it, or if users supply it: {external_options(outsiders)}",
            severity="warning",
        )


def check_baseline(subject: Subject) -> Iterator[Fault]:
    baseline = subject.tf.baseline
    # A conda environment brings its own runtime.
    if not subject.is_native or not baseline or subject.tf.installer == "conda":
        return
    # Nobody can still build for a system older than manylinux2014, so do not ask them to.
    attainable = manylinux.policy(max(baseline.glibc_minor, _OLDEST_BUILDABLE), subject.elf.machine)
    if versions := _beyond(subject, attainable):
        yield Fault(
            f"needs a newer system than TensorFlow itself, which runs on {baseline.name}",
            f"to run wherever TensorFlow does: {REBUILD}",
            _forced_by(subject.elf, versions),
            severity="warning",
        )


RULES = [
    Rule(
        "symbol-version",
        "Needs a symbol version that the provider lacks",
        "A library records the version of each symbol that it was linked to, such as "
        "GLIBCXX_3.4.29, and the loader refuses an older provider. GLIBCXX, CXXABI and "
        "GCC versions come from the compiler's runtime, GLIBC versions from the C library. Build "
        "with a toolchain for older systems, or run with a newer runtime. If the version is "
        "TensorFlow's own, the library was linked to another release.",
        check_provider,
    ),
    Rule(
        "platform-tag",
        "Needs more than the wheel's manylinux tag allows",
        "pip installs a wheel wherever its tag says that it runs. A library that needs newer "
        "symbol versions than the tag allows installs on old systems and then fails to load. Build "
        "for the tag, or change the tag. Needing a library outside the tag's list is a warning.",
        check_tag,
    ),
    Rule(
        "newer-than-tensorflow",
        "Needs a newer system than TensorFlow itself does",
        "A warning: the library loads here, but on some systems this TensorFlow runs and "
        "the library does not. It matters only if you hand the library to others.",
        check_baseline,
        superseded_by=frozenset(["symbol-version", "platform-tag"]),
    ),
]
