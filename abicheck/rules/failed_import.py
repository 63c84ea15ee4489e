"""The rules for an environment in which TensorFlow, or its Keras, cannot be imported."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from abicheck.imports.faults import Fault
from abicheck.inputs.installed import owner_of_module
from abicheck.platforms.target import target_of
from abicheck.rules.rule import Diagnostic, Rule
from abicheck.tensorflow.declared_range import always_required
from abicheck.tensorflow.host import Host

_PROVIDERS = {"google.protobuf": "protobuf"}  # where a distribution is not named as its module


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
    provider = _PROVIDERS.get(fault.provider) or canonicalize_name(fault.provider)
    needs = always_required(host.metadata.requires, target_of(host.python, host.machine))
    declared = ",".join(
        str(x.specifier) for x in needs if canonicalize_name(x.name) == provider and x.specifier
    )
    if is_tensorflows or owner not in versions:  # TensorFlow stays, and what it uses gives way
        limits = fault.needs or declared
        return Blame(fault, owner, provider, provider + limits if limits else "")
    # Any other package gives way itself: to a later release if it is behind, and else an earlier.
    is_behind = fault.needs.startswith("<") or ",<" in fault.needs
    return Blame(fault, owner, provider, f"{owner}{'>' if is_behind else '<'}{versions[owner]}")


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
        "TensorFlow imports a name that the installed release of a package lacks",
        "TensorFlow takes types from ml_dtypes, and modules from Keras and protobuf, as it is "
        "imported. Another release of those may not have them. Install the one that it requires.",
    ),
}
RULES = list(_BY_KIND.values())
