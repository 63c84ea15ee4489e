"""The rules for an environment in which TensorFlow, or its Keras, cannot be imported."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from abicheck.imports.faults import Fault
from abicheck.inputs.installed import changed_file, owner_of_module
from abicheck.platforms.target import target_of
from abicheck.rules.rule import Diagnostic, Rule
from abicheck.tensorflow.declared_range import always_required
from abicheck.tensorflow.host import Host


class Blame(NamedTuple):
    """A fault, with the two distributions that do not suit each other."""

    fault: Fault
    importer: str
    provider: str
    requirement: str  # that would mend it, or "" if none is known


def roots_of(host: Host) -> list[str]:
    """Name the modules that `import tensorflow` and a first Keras layer import."""
    is_legacy = os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
    return ["tensorflow", "tf_keras" if is_legacy and host.is_at_least(15) else "keras"]


def blame(fault: Fault, host: Host, versions: Mapping[str, str]) -> Blame:
    assert host.environment
    is_tensorflows = fault.module.partition(".")[0] == "tensorflow"
    owner = (
        host.distribution
        if is_tensorflows
        else owner_of_module(host.environment.sites, fault.module)
    )
    distributions = {"google.protobuf": "protobuf", "tensorflow._api.v2": host.distribution}
    provider = distributions.get(fault.provider) or canonicalize_name(fault.provider)
    if is_tensorflows or owner not in versions:  # TensorFlow stays, and what it uses gives way
        limits = fault.needs or str(_range_for(provider, host))
        return Blame(fault, owner, provider, provider + limits if limits else "")
    # Any other package gives way itself: into TensorFlow's range for it, if it is outside that.
    declared = _range_for(owner, host)
    with suppress(InvalidVersion):
        if not declared.contains(versions[owner], prereleases=True):
            return Blame(fault, owner, provider, f"{owner}{declared}")
    is_behind = "<" in fault.needs or provider == host.distribution
    return Blame(fault, owner, provider, f"{owner}{'>' if is_behind else '<'}{versions[owner]}")


def _range_for(package: str, host: Host) -> SpecifierSet:
    """Return the versions of a package that TensorFlow's metadata admits."""
    needs = always_required(host.metadata.requires, target_of(host.python, host.machine))
    return SpecifierSet(
        ",".join(str(x.specifier) for x in needs if canonicalize_name(x.name) == package)
    )


def review_mixture(host: Host) -> Iterator[tuple[Rule, Diagnostic]]:
    """Say so if TensorFlow's folder has the files of several distributions, and all of none."""
    files = host.source.installed
    if not (files and files.rivals):
        return
    from abicheck.advice.destination import Destination

    changed = [
        changed_file(files.package.parent, name) for name in (host.distribution, *files.rivals)
    ]
    if all(changed):
        message = f"its files are a mixture of {host.distribution} and {' and '.join(files.rivals)}"
        fix = Destination.of(host).fix(f"to keep only {host}", None)
        yield _MIXTURE, Diagnostic(message, [fix], [f"{changed[0]} is not {host.distribution}'s"])


def review(
    blames: Sequence[Blame], host: Host, versions: Mapping[str, str]
) -> Iterator[tuple[Rule, Diagnostic]]:
    from abicheck.advice.destination import Destination

    # A change of NumPy or protobuf for TensorFlow's sake mends the others that need the same.
    made = {(x.provider, x.fault.needs) for x in blames if x.importer == host.distribution}
    requirements = []
    for each in blames:
        is_mended = each.importer != host.distribution and (each.provider, each.fault.needs) in made
        if each.requirement and not is_mended:
            requirements.append(each.requirement)
    fixes = (
        [Destination.of(host).fix(f"to keep {host}", None, limits=requirements)]
        if requirements
        else []
    )
    for fault, importer, provider, _ in blames:
        installed = f"{provider} {versions[provider]}" if provider in versions else f"no {provider}"
        message = (
            f"{importer} {versions.get(importer, '')}".strip()
            + f" cannot be imported with {installed}"
        )
        packages = dict.fromkeys(name.partition(".")[0] for name in fault.path)
        evidence = [
            f"{fault.module} {fault.description}",
            f"`import {fault.path[0]}` ends in {fault.exception}, by way of {', '.join(packages)}.",
        ]
        yield _BY_KIND[fault.kind], Diagnostic(message, fixes, evidence)


_BY_KIND = {
    "numpy": Rule(
        "numpy-abi",
        "A module that TensorFlow imports was built for another NumPy",
        "A compiled module that was built for NumPy 1 cannot be imported with NumPy 2, and none "
        "can with an older NumPy than it was built to support. Its metadata often does not say so. "
        "Install the NumPy that TensorFlow was built for, or another release of the package.",
    ),
    "protobuf": Rule(
        "protobuf-version",
        "Generated code that TensorFlow imports does not suit the installed protobuf",
        "protobuf refuses a _pb2 module that was generated for a later release, or by a much older "
        "protoc. Install a protobuf in the range that the finding names.",
    ),
    "name": Rule(
        "missing-name",
        "An import needs a name that the installed release of a package lacks",
        "As they are imported, TensorFlow takes names from ml_dtypes, Keras and protobuf, and "
        "Keras from TensorFlow. Another release may not have them. Install the one that "
        "TensorFlow requires.",
    ),
}
_MIXTURE = Rule(
    "mixed-tensorflow",
    "TensorFlow's folder has the files of two distributions",
    "tensorflow, tensorflow-cpu and their like install into one folder. Where neither has all its "
    "files there, the libraries and the Python do not belong together. Uninstall both, then "
    "install one.",
)
RULES = [*_BY_KIND.values(), _MIXTURE]
