"""The evidence and the fixes that several rules share."""

import shlex
from collections.abc import Sequence

from abicheck.facts.built_for import Origin
from abicheck.facts.case import Subject
from abicheck.facts.missing import Absence
from abicheck.facts.signatures import readable
from abicheck.rules.rule import Fault
from abicheck.tf.profile import Profile
from abicheck.tf.releases import releases

REBUILD = "abicheck rebuild --config=manylinux2014"


def install_command(pin: str, tf: Profile) -> str:
    install = f'pip install "{pin}"'
    if tf.installer == "conda":
        return f"conda remove -y tensorflow-base && {install}"
    if pin.partition("==")[0] != tf.distribution:  # two flavours would share one folder
        return f"pip uninstall -y {tf.distribution} && {install}"
    return install


def other_builds(origin: Origin, tf: Profile) -> int:
    """The working builds, less the one at hand."""
    this = (tf.distribution, tf.version) if tf.installer == "pip" else None
    return origin.working & ~releases().where(lambda b: (b.distribution, b.version) == this)


def rebuild_with(flag: str = "") -> str:
    return f"rebuild it: {REBUILD}" + (f"\n(in your own build, use {flag})" if flag else "")


def switch_or_rebuild(subject: Subject, flag: str = "") -> str:
    """Offer the TensorFlow that a library was built for, if that is another, and a rebuild."""
    tf, origin, table = subject.tf, subject.origin, releases()
    builds, rebuild = other_builds(origin, tf), rebuild_with(flag)
    if tf.is_published and (flag or builds & ~table.of_minor(tf.minor)):
        builds &= ~table.of_minor(tf.minor)
    if pin := table.pin(builds, tf.distribution):
        verb = "was built for" if origin.clues else "loads on"
        fits = f"it {verb} TensorFlow {table.describe(builds)}"
        return f"{fits}: {install_command(pin, tf)}\nor {rebuild}"
    name = subject.case.artifact.metadata.name
    if name and not flag:
        return f"install a release of {name} made for TensorFlow {tf.minor}\nor {rebuild}"
    return rebuild


def missing_symbols(absences: Sequence[Absence], message: str, help: str, *context: str) -> Fault:
    """A fault that shows one missing symbol, beside the nearest that TensorFlow does export."""
    clearest = min(
        absences,
        key=lambda a: (not a.twin, len(a.differences), not a.overloads, len(a.symbol), a.symbol),
    )
    others = f" (and {len(absences) - 1} more)" if len(absences) > 1 else ""
    evidence = [*context, f"it needs        {readable(clearest.symbol)}{others}"]
    if nearest := clearest.nearest:
        evidence.append(f"TensorFlow has  {readable(nearest)}")
    return Fault(message, help, evidence, [absence.symbol for absence in absences])


def external_options(libraries: Sequence[str]) -> str:
    return " ".join(f"--external-library {shlex.quote(name)}" for name in libraries)


def sample(items: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
