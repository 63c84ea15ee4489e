from collections.abc import Iterator
from contextlib import suppress

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion

from abicheck.analysis.context import CheckContext
from abicheck.db.dependency_limits import DependencyLimit, limits_for
from abicheck.platforms.target import target_of
from abicheck.rules.rule import Diagnostic, Rule, RuleFlag
from abicheck.tensorflow.declared_range import always_required


def broken_limits(context: CheckContext) -> Iterator[DependencyLimit]:
    host, versions = context.host, context.versions
    requires = context.artifact.metadata.requires if versions else ()
    needs = always_required(requires, target_of(host.python, host.machine))
    for limit in limits_for(need.name for need in needs):
        applies = limit.through in versions and not (limit.until and host.is_at_least(limit.until))
        with suppress(InvalidVersion):
            if applies and SpecifierSet(limit.broken).contains(versions.get(limit.package, "0")):
                yield limit


def review(context: CheckContext, errors: RuleFlag) -> Iterator[Diagnostic]:
    for limit in broken_limits(context):
        from abicheck.tensorflow.destination import Destination

        advice = f"it works with {limit.requirement}"
        yield Diagnostic(
            f"cannot be imported with {limit.package} {context.versions[limit.package]}",
            [Destination.of(context.host).fix(advice, None, limits=[limit.requirement])],
            [f"Its libraries may load, but its import of {limit.through} ends in {limit.symptom}."],
        )


RULES = [
    Rule(
        "dependency-version",
        "A Python dependency is too new for it",
        "Some extensions depend on packages whose later releases break them, and declare no limit. "
        "abicheck knows of ydf 0.16 on TensorFlow 2.19, and of tensorflow-hub with a setuptools "
        "that has no pkg_resources. Install the older release that the finding names.",
        review=review,
    )
]
