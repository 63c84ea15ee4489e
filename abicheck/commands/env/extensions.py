"""Finds an environment's extensions, and checks each among the others."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.utils import canonicalize_name

from abicheck.abi.names import DISTRIBUTION, PLUGINS, is_plugin
from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext
from abicheck.analysis.ops import op_owners
from abicheck.analysis.prefetch import prefetch_code, prefetch_tables
from abicheck.binary.files import read_file
from abicheck.binary.formats import HEAD_BYTES, may_be_library, open_slices, read_binary
from abicheck.engine.checker import Checker, NothingToCheck
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.arguments import Opener
from abicheck.inputs.environment import Environment, abandoned_sites
from abicheck.inputs.index_settings import IndexSettings
from abicheck.inputs.installed import Distribution, distributions, file_reader, installed_versions
from abicheck.results import Result
from abicheck.rules.rule import RuleFlag
from abicheck.tensorflow.files import ENTRY_POINTS
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.sources import HostSource


class Checked(NamedTuple):
    context: CheckContext
    result: Result


class Closing(NamedTuple):
    """What a report says after its results, and the command that mends them."""

    summary: list[str]
    fix: str | None = None


def may_use_tensorflow(file: str) -> bool:
    """A quick look at the names in a library, to pass over unrelated packages."""
    with suppress(AbicheckError):
        symbols = read_binary(file).symbols
        return any(map(symbols.mentions, ("tensorflow", "N3tsl", "\0TF_")))
    return False


def candidates(environment: Environment) -> Iterator[Distribution]:
    for site in environment.sites:
        for distribution in distributions(site, PLUGINS, environment.root):
            files = distribution.libraries
            if f"{site}/{ENTRY_POINTS[0]}" in files:
                continue  # TensorFlow itself
            if (
                any(map(is_plugin, files))
                or any(map(may_use_tensorflow, distribution.files))
                or (_may_hide_an_extension(distribution))
            ):
                yield distribution


def stranded(environment: Environment) -> Iterator[str]:
    """Describe each extension that was left behind when the environment's Python changed."""
    for site in abandoned_sites(environment):
        for package in candidates(Environment(str(site), (site,), None)):
            yield f"{package.metadata.name} is installed in {site}, for a Python that is gone"


def _may_hide_an_extension(distribution: Distribution) -> bool:
    """A damaged library cannot say what it is, so whatever is left of it and its package has to."""
    damaged = list(filter(_is_damaged, distribution.files))
    if not damaged:
        return False
    requires = re.findall(
        rb"(?m)^Requires-Dist: *([\w-]+)", file_reader(distribution.info)("METADATA")
    )
    return (
        any(DISTRIBUTION.fullmatch(canonicalize_name(name.decode())) for name in requires)
        or any(b"tensorflow" in file_reader(distribution.site)(file) for file in damaged)
        or any("load_op_library" in text for text in distribution.python_sources().values())
    )


def _is_damaged(file: str) -> bool:
    try:
        data = read_file(file)
        if may_be_library(file, data[:HEAD_BYTES]):
            open_slices(data, file)
    except AbicheckError:
        return True
    return False


def openers(found: Iterable[Distribution]) -> list[tuple[str, Opener]]:
    """Pair each distribution's name in errors with the function that opens it."""
    return [(distribution.info.stem, distribution.open) for distribution in found]


def contexts(
    session: Session,
    packages: Iterable[tuple[str, Opener]],
    host: Host,
    versions: Mapping[str, str] | None = None,
) -> Iterator[tuple[Checker, CheckContext]]:
    """Yield each package that is an extension, set among those before it."""
    ops: dict[str, list[str]] = {}
    for label, open_package in packages:
        with session.attempt(label):
            artifact = open_package()
            try:
                checker = Checker(artifact, session.suppressions, RuleFlag.ABOUT_PORTABILITY)
            except NothingToCheck:
                session.left_out += (
                    [artifact.metadata.name or artifact.label] if artifact.paths else []
                )
                continue
            context = checker.context(host, ops, versions)
            # JAX and others have their own copy of TensorFlow's support code, under the same names.
            if any(loading.is_extension(s) or is_plugin(s.path) for s in context.libraries):
                ops = op_owners(context)
                yield checker, context


def judged(session: Session, checker: Checker, context: CheckContext) -> Iterator[Checked]:
    """Yield an extension's result unless it cannot be had."""
    with session.attempt(checker.artifact.label):
        prefetch_tables(checker.libraries)
        prefetch_code(context)
        session.results.append(result := checker.judge(context))
        yield Checked(context, result)


def check_together(
    session: Session,
    packages: Iterable[tuple[str, Opener]],
    host: Host,
    versions: Mapping[str, str],
) -> list[Checked]:
    found = contexts(session, packages, host, versions)
    checked = [each for pair in found for each in judged(session, *pair)]
    if not checked and session.left_out:
        raise AbicheckError("nothing to check: every extension is excluded")
    return checked


def closing_words(
    session: Session,
    checked: Sequence[Checked],
    host: Host,
    public: Collection[str],
    settings: IndexSettings | None = None,
) -> Closing:
    """Say what mends the extensions that fail.

    `public` names those whose other releases may be looked for on the index. The `settings` for
    that are by default those of the host's environment.
    """
    summary, fix = list[str](), None
    if not all(result.passes() for _, result in checked):
        from abicheck.commands.env.remedy import remedy  # a sound environment need not wait for it

        summary, fix = remedy(checked, host, set(map(canonicalize_name, public)), settings)
        if summary:
            session.mend_jointly(len(checked), " ".join(summary).removesuffix(":"), fix or "")
    summary += [f"{name} was not checked: all of it is excluded." for name in session.left_out]
    return Closing(summary, fix)


def check_installed(
    session: Session, environment: Environment, source: HostSource, offline: bool
) -> Closing:
    host, errors = Host(source), len(session.errors)
    found, versions = list(candidates(environment)), installed_versions(environment.sites)
    checked = check_together(session, openers(found), host, versions)
    # A stranger may own, on the index, the name of a package that came from elsewhere.
    public = {d.info.stem.partition("-")[0] for d in found if d.is_from_an_index and not offline}
    summary, fix = closing_words(session, checked, host, public)
    if not checked and len(session.errors) == errors:
        summary.append(
            f"No TensorFlow extension is installed beside {host} in {environment.label}."
        )
    session.doubts += [*source.warnings, *stranded(environment)]
    if source.installed and source.installed.rivals and not fix:
        from abicheck.tensorflow.destination import Destination

        summary.append(f"To keep only {host}:")
        fix = Destination.of(host).line(None)
    return Closing(summary, fix)
