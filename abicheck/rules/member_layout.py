"""The rule for machine code that relies on another release's layout of a class."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from abicheck.advice.for_library import rebuild, switch_or_rebuild
from abicheck.analysis import classes
from abicheck.analysis.context import LibraryContext
from abicheck.db.releases import releases
from abicheck.errors import Unreadable
from abicheck.library.info import InfoKind
from abicheck.outcomes import Fix
from abicheck.platforms.target import numbers
from abicheck.rules.rule import Diagnostic, Exempt, Rule, RuleFlag, unproven
from abicheck.rules.shared import once_loaded

if TYPE_CHECKING:
    from abicheck.layout.uses import LayoutChange

Changes = dict[str, list["LayoutChange"]]  # by the release that the library may have been built for
_MOST_SHOWN = 3


def check(lib: LibraryContext) -> Iterator[Diagnostic | Exempt]:
    """Report a library whose code uses a size, a member or a virtual method that differs here."""
    if proof := classes.layout_exemption(lib):
        if lib.info.uses_tensorflow:
            yield Exempt(proof)
        return
    comparison = classes.layout_comparison(lib)
    if not comparison:
        raise Unreadable(
            f"classes cannot be compared on {lib.host.platform.name}, and its files do not show "
            f"that it was built for {lib.host.minor}",
            f"confirm that with --built-for {lib.host.minor}",
        )
    by_code = comparison.changes
    if not any(by_code.values()):
        return
    # What is declared can choose among the releases that its code allows, and no more.
    declared = classes.declared_minor(lib)
    by_package = classes.layout_changes(lib)
    if all(_is_harmful(changes) for changes in by_package.values()):
        yield _certain_mismatch(lib, _narrowed(by_package, declared))
        return
    if classes.harmful_mismatches(lib):
        return  # vtable-layout has the proof, so a doubt would only repeat it
    possible = _narrowed(_without_later_releases(by_code, lib), declared)
    if any(possible.values()):
        yield _possible_mismatch(lib, possible)


def _without_later_releases(changes: Changes, lib: LibraryContext) -> Changes:
    """Drop the releases after the host's that the package's `Requires-Dist` stops short of."""
    declared, here = lib.context.declared, lib.host.minor
    if here not in changes or not declared.admits_minor(here):
        return changes
    kept = {}
    for name, found in changes.items():
        is_later = bool(releases().of_minor(name)) and numbers(name) > numbers(here)
        if not (is_later and declared.is_bounded and not declared.admits_minor(name)):
            kept[name] = found
    return kept


def _is_harmful(changes: list["LayoutChange"]) -> bool:
    """Whether any of the layout changes is sure to do harm."""
    return any(not change.may_be_harmless for change in changes)


def _narrowed(changes: Changes, minor: str) -> Changes:
    """Return only this minor release's changes, or all of them if it is not a candidate."""
    if minor in changes:
        return {minor: changes[minor]}
    return changes


def _certain_mismatch(lib: LibraryContext, changes: Changes) -> Diagnostic:
    """Return the error for a library that misbehaves, whichever release it was built for."""
    last_release = list(changes)[-1]
    found = [change for change in changes[last_release] if not change.may_be_harmless]
    return Diagnostic(
        f"relies on another layout of {found[0].owner}",
        switch_or_rebuild(lib),
        [
            *_describe_changes(found),
            f"Its code fits {_name_releases(changes)}. {once_loaded(lib, 'misbehave')}",
        ],
    )


def _possible_mismatch(lib: LibraryContext, changes: Changes) -> Diagnostic:
    """Return the warning for a library whose layout changes may or may not do harm.

    That includes a tie between releases that would misbehave here and others that would not.
    """
    harmed = {name: found for name, found in changes.items() if found}
    found = harmed[list(harmed)[-1]]
    if harmed == changes:
        doubt, fixes = f"Its code fits {_name_releases(changes)}.", switch_or_rebuild(lib)
    else:
        harmful = _name_releases(harmed)
        doubt = f"That is so if it was built for {harmful}, and nothing says whether it was."
        say_so = f"if it was built for this release, give --built-for {lib.host.minor}"
        fixes = [*rebuild(lib), Fix(f"{say_so}, or pin that in its Requires-Dist")]
    message = f"may rely on another layout of {found[0].owner}"
    return unproven(message, fixes, [*_describe_changes(found), doubt])


def _describe_changes(found: list["LayoutChange"]) -> list[str]:
    """Describe the first few members that have changed, each once."""
    lines = list({(change.owner, change.name): change.description for change in found}.values())
    shown = lines[:_MOST_SHOWN]
    if len(lines) > _MOST_SHOWN:
        shown[-1] += f" (and {len(lines) - _MOST_SHOWN} more)"
    return shown


def _name_releases(changes: Changes) -> str:
    """Name the releases that are the keys of `changes`, for a message."""
    table = releases()
    builds = sum(map(table.of_minor, changes))
    if known := table.describe(builds):
        return f"TensorFlow {known}"
    return next(iter(changes))


RULES = [
    Rule(
        "member-layout",
        "The library loads, but relies on a C++ class layout that differs in this TensorFlow",
        "Much of TensorFlow's C++ API is compiled into the library itself, with the size of each "
        "class and the positions of its members and virtual methods. When a release moves one, no "
        "name changes, so the library loads and then segfaults, hangs or reads the wrong value. "
        "Even a call to context->num_inputs() can do that. Use the release that the library was "
        "built for, or rebuild. If its code fits this release and another equally well, the "
        "verdict is 'unproven' until a stamp, a Requires-Dist or --built-for names the release.",
        check,
        flags=RuleFlag.DEPENDS_ON_RELEASE
        | RuleFlag.PROVES_OTHER_RELEASE
        | RuleFlag.LEAVES_A_CRASH_OPEN,
        reads=InfoKind.CODE,
    )
]
