"""A name that the compiler did not find: gone, not there yet, moved, or only not included."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from abicheck.abi import names
from abicheck.compile_errors.model import CompileError, which_have_it
from abicheck.cxx.mangling import readable
from abicheck.db.headers import DeclaredName, known_headers, qualified
from abicheck.db.releases import releases
from abicheck.db.renames import RENAMES, SUCCESSORS, Rename
from abicheck.outcomes import Fix
from abicheck.platforms.target import in_order, spans

_OWN_SCOPE = re.compile(r"(tensorflow|tsl|stream_executor|absl)\b")
_MOST_SIGNATURES = 4


def by_their_error(log: str) -> Iterator[CompileError]:
    """Yield the renames from before the oldest known release, whose headers cannot show them."""
    oldest = known_headers().minors[0]
    for rename in (each for each in RENAMES if f"2.{each.since}" == oldest):
        if re.search(rf"error.{{0,300}}(?:{rename.error})", log):
            fact = f"TensorFlow {oldest} and later do not have it."
            yield CompileError("changed-api", rename.was, [fact], f"write {rename.now}", (), True)


def unknown(scope: str, name: str, minor: str) -> CompileError | None:
    table, subject = known_headers(), qualified(scope, name)
    declared = table.named(name)
    own = [each for each in declared if _is_in(each, scope)]
    minors = in_order(release for each in own for release in each.minors)
    if not own:
        return _in_no_release(scope, name, declared)
    newest = max(own, key=lambda each: (table.minors.index(each.minors[-1]), len(each.minors)))
    if minors == table.minors or minor in minors:
        if _is_class(scope):
            return None  # the class is another than TensorFlow's, or is only declared
        facts = [f'TensorFlow declares {newest} in "{newest.header}", from {minors[0]} or before.']
        fixes = [Fix("include that header, and spell out the namespace")]
        fixes += [Fix("if TensorFlow is older than that, use a newer one")]
        return CompileError("changed-api", subject, facts, "", fixes)
    is_gone = minors[-1] != table.minors[-1] and (
        not minor or in_order([minor, minors[0]])[0] != minor
    )
    if is_gone:
        rename = _rename_of(name)
        edit = f"write {rename.now}" if rename else _successor(newest, declared, minor)
        keep = [Fix(f"use TensorFlow {minors[-1]} or older")]
        facts = [which_have_it(minors), *(() if edit else _nearest(scope, name, table.minors[-1]))]
        return CompileError("changed-api", subject, facts, edit, keep, bool(rename))
    rename = next((each for each in RENAMES if each.new_name == name), None)
    edit = f"for an older one, write {rename.was}" if rename else ""
    facts = [f'It is new in TensorFlow {minors[0]}, in "{newest.header}".']
    return CompileError(
        "changed-api", subject, facts, edit, [Fix(f"use TensorFlow {spans(minors)}")]
    )


def _rename_of(name: str) -> Rename | None:
    return next((each for each in RENAMES if re.search(each.error, f"'{name}'")), None)


def _is_class(scope: str) -> bool:
    return scope.rpartition("::")[2][:1].isupper()


def _is_in(declared: DeclaredName, scope: str) -> bool:
    """A class is known by its own name, since aliases and moves change its namespace."""
    if _is_class(scope):
        return declared.scope.rpartition("::")[2] == scope.rpartition("::")[2]
    if not scope:  # most ops are in TensorFlow's namespace, or use it
        return declared.scope in ("", "tensorflow")
    return declared.scope in (scope, f"tensorflow::{scope}")


def _in_no_release(scope: str, name: str, declared: list[DeclaredName]) -> CompileError | None:
    subject = qualified(scope, name)
    oldest, newest = known_headers().minors[0], known_headers().minors[-1]
    fact = f"TensorFlow {oldest} to {newest} do not declare it there."
    if known := _listed_successor(name):
        return CompileError("changed-api", subject, [fact], known)
    if not _OWN_SCOPE.match(scope) or _rename_of(name):
        return None
    if others := [each for each in declared if not _is_class(each.scope)]:
        other = max(others, key=lambda each: len(each.minors))
        edit = f'write {other}, from "{other.header}" ({spans(other.minors)})'
        return CompileError("changed-api", subject, [fact], edit)
    facts = [fact, "The sources are for TensorFlow 1, or for headers that no wheel has."]
    facts += _nearest(scope, name, newest)
    return CompileError(
        "changed-api",
        subject,
        facts,
        "",
        [Fix("port that line, or look for a newer version of the sources")],
    )


def _nearest(scope: str, name: str, minor: str) -> list[str]:
    """Name what a release has that is most like it: a longer name there, or it in a like class."""
    leaf = scope.rpartition("::")[2]
    alike = [
        str(each)
        for each in islice(known_headers().starting_with(name), 500)
        if minor in each.minors
        and (_is_in(each, scope) or (each.name == name and leaf and each.scope.endswith(leaf)))
    ]
    listed = ", ".join(sorted(alike, key=len)[:3])
    return [f"The nearest that TensorFlow {minor} has: {listed}."] if alike else []


def _listed_successor(name: str) -> str:
    return next((f"use {x}" for names, x in SUCCESSORS.items() if re.fullmatch(names, name)), "")


def _successor(gone: DeclaredName, declared: list[DeclaredName], minor: str) -> str:
    """Say what the headers themselves offer: a deprecation, an alias, or the name elsewhere."""
    if listed := _listed_successor(gone.name):
        return listed
    if " " in gone.successor and not gone.successor.startswith(("const", "unsigned", "long")):
        return f'follow its deprecation: "{gone.successor}"'
    target = minor or known_headers().minors[-1]
    others = [x for x in declared if target in x.minors and not _is_class(x.scope)]
    if others and not _is_class(gone.scope):
        other = min(others, key=lambda each: (str(each) != gone.successor, len(each.scope)))
        return f'write {other}, from "{other.header}"'
    is_alias = gone.successor and not gone.successor.endswith(f"::{gone.name}")
    return f"write {gone.successor}" if is_alias else ""


def other_parameters(function: str) -> CompileError | None:
    """Show a function's signatures, if they differ among the releases."""
    table, builds = releases(), defaultdict[str, int](int)
    twins = {function, re.sub("^tensorflow::", "tsl::", function)}
    for symbol in (each for twin in twins for each in islice(table.symbols_named(twin), 200)):
        spelled = names.without_abseil_namespace(readable(symbol)).partition("(")[2]
        plain = re.sub(r"\b(tensorflow|tsl|absl|std|__cxx11)::|\[abi:\w+\]", "", spelled)
        builds[plain] |= table.exporting(symbol) or 0
    changed = [x for x, bits in builds.items() if table.whole_minors(bits) != table.everything]
    if not changed or not _OWN_SCOPE.match(function):
        return None
    name = function.rpartition("::")[2]
    newest = sorted(builds, key=builds.__getitem__, reverse=True)[:_MOST_SIGNATURES]
    facts = ["Its parameters differ among releases:"]
    facts += [f"  {table.describe(builds[each])}: {name}({each[:150]}" for each in newest]
    fixes = [Fix("call it as your release declares it"), Fix("use the release that fits the call")]
    return CompileError("changed-api", function, facts, "", fixes)
