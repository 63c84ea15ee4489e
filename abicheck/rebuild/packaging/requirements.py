"""Brings the other requirements of a mended wheel in line with its new TensorFlow."""

import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abicheck.abi import names
from abicheck.advice.import_fix import joined
from abicheck.db.python_renames import COMPANIONS, KERAS_2
from abicheck.tensorflow.declared_range import parse_declared
from abicheck.tensorflow.host import Host

# These follow TensorFlow's releases, or those of NumPy or gRPC, which TensorFlow chooses.
_MOVES_WITH_TENSORFLOW = re.compile(r"(tensorflow|tf|grpcio)-.*|scipy|pandas|scikit-learn")


def loosened(requires: Sequence[str], host: Host) -> dict[str, str]:
    """Map each requirement that would hold this TensorFlow's packages back to its new form."""
    of_tensorflow = {canonicalize_name(needed.name) for needed in _parsed(host.metadata.requires)}
    changed = {}
    for requirement in _parsed(requires):
        name, old = canonicalize_name(requirement.name), str(requirement)
        is_tied = name in of_tensorflow or _MOVES_WITH_TENSORFLOW.fullmatch(name)
        if is_tied and not (requirement.url or names.DISTRIBUTION.fullmatch(name)):
            own, known = _without_upper_bounds(requirement), _companion_specifier(name, host)
            [tighter] = joined([name + own, name + known])
            requirement.specifier = Requirement(tighter).specifier
            if str(requirement) != old:
                changed[old] = str(requirement)
    return changed


def keras_2_for(host: Host) -> str:
    """Return the requirement for the tf-keras that goes with a TensorFlow."""
    if host.is_nightly:
        return f"{KERAS_2}-nightly"
    return f"{KERAS_2}=={host.minor}.*"


def names_keras_2(requires: Sequence[str]) -> bool:
    """Whether one of some requirements is for tf-keras, or for its nightly."""
    return any(canonicalize_name(each.name).startswith(KERAS_2) for each in _parsed(requires))


def _companion_specifier(package: str, host: Host) -> str:
    """Return the versions of a package that are known to go with a TensorFlow, or ""."""
    latest = ""
    for since, specifier in COMPANIONS.get(package, {}).items():
        if host.is_at_least(since):
            latest = specifier
    return latest


def _without_upper_bounds(requirement: Requirement) -> str:
    """Return a specifier that keeps only a requirement's lower bounds and exclusions."""
    kept = []
    for clause in requirement.specifier:
        if clause.operator in (">=", ">", "!="):
            kept.append(str(clause))
        elif clause.operator in ("~=", "=="):
            version = clause.version.removesuffix(".*").partition("+")[0]
            kept.append(f">={version}")
    return ",".join(kept)


def _parsed(requires: Sequence[str]) -> Iterator[Requirement]:
    """Yield the requirement on each line, passing over the lines that are not valid."""
    for line in requires:
        if requirement := parse_declared(line):
            yield requirement
