"""Finds the wheel that the user's installer would take for one requirement."""

import os
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abicheck.errors import AbicheckError
from abicheck.inputs.index_settings import IndexSettings, index_settings
from abicheck.inputs.links import WheelLink, best_wheel
from abicheck.inputs.listing import ProjectWheels, listing
from abicheck.platforms.target import target_of
from abicheck.util.files import read_if_there

# A release's C++ side is the same for every Python, so any that has a wheel will do.
PREFERRED_PYTHONS = ("3.11", "3.8", "3.13", "3.10", "3.12", "3.9", "3.7", "3.14", "3.15")


class NoWheel(AbicheckError):
    """The index has none for a requirement, on this platform."""


def parse_requirement(text: str) -> Requirement | None:
    """`name==1.0` and its like. A file name is a valid project name too, but is not meant so."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    is_file_name = not requirement.specifier and "." in requirement.name
    return None if requirement.url or is_file_name else requirement


def pinned_version(specifier: SpecifierSet) -> str:
    """Return the version in `==1.0`, or "" for a specifier that admits several."""
    clauses = [each for each in specifier if each.operator == "==" and "*" not in each.version]
    return clauses[0].version if clauses else ""


def find_wheel(
    text: str,
    machine: str,
    python: str | None = None,
    *,
    settings: IndexSettings | None = None,
    listed: ProjectWheels | None = None,
    is_fresh: bool = True,
) -> WheelLink:
    """Return the one wheel that could be meant, or where there are several, the installer's choice.

    `listed` saves asking the index again. See `listing` for `is_fresh`.
    """
    requirement, settings = Requirement(text), settings or index_settings()
    name, pin = canonicalize_name(requirement.name), pinned_version(requirement.specifier)
    listed = listed or listing(name, settings, pin, is_fresh, machine)
    python, candidates = _candidates(listed, requirement.specifier, machine, python)
    if _has_constraint_with_url(name, settings):
        return _ask(text, python, machine, settings)
    if not candidates and not is_fresh:
        return find_wheel(text, machine, python, settings=settings)
    if not candidates:
        absence = f"{text}: could not download: no {target_of(None, machine)} wheel on the index"
        raise NoWheel("; ".join([absence, *listed.index_errors]))
    if len(candidates) == 1:
        return candidates[0]
    if pin:  # the user wants this very release, whatever a constraint says
        settings = replace(settings, options=settings.options | {"constraint": os.devnull})
    chosen = _ask(text, python, machine, settings)
    return next((each for each in candidates if each.url == chosen.url), chosen)


def _candidates(
    listed: ProjectWheels, wanted: SpecifierSet, machine: str, python: str | None
) -> tuple[str | None, list[WheelLink]]:
    """Choose a Python that has the newest release, and list the wheels that it could install."""
    by_python = {}
    for each in [python] if python else PREFERRED_PYTHONS:
        links = [x for x in listed.links if wanted.contains(x.version, prereleases=True)]
        links = [x for x in links if pinned_version(wanted) or not x.is_yanked]
        by_python[each] = [link for link in links if link.installs_on(each, machine)]
    versions = {link.version for links in by_python.values() for link in links}
    newest = max(wanted.filter(versions), default=None)
    for each, links in by_python.items():
        if any(link.version == newest for link in links):
            return each, links
    return python, []


def _has_constraint_with_url(name: str, settings: IndexSettings) -> bool:
    files = settings.constraint_files
    if not any(b"@" in text or b"-c" in text for text in map(read_if_there, files)):
        return False  # which spares most checks the parser's import
    from abicheck.inputs.requirement_lines import RequirementLines

    return any(line.link for line in RequirementLines.of_constraints(files).constraints_on(name))


def _ask(text: str, python: str | None, machine: str, settings: IndexSettings) -> WheelLink:
    from abicheck.inputs import installers
    from abicheck.inputs.installers.request import Request

    python = python or PREFERRED_PYTHONS[0]
    options = ["--no-deps", "--only-binary=:all:"]
    request = Request(text, python, machine, settings, [text], options=options)
    (package,) = installers.ask(request).packages
    link = best_wheel(package.files or (), python, machine)
    if not link:
        raise NoWheel(f"{text}: the installer would build it from its sources")
    return link._replace(settings=settings)
