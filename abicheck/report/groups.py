"""Merges findings by cause, for the formats that people read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from abicheck import gate
from abicheck.outcomes import Finding, NotExamined, Severity
from abicheck.results import LibraryResult, Matrix, Report, Result
from abicheck.rules import flags_of
from abicheck.rules.rule import RuleFlag

HOW_TO_WAIVE = "To accept this instead, add to pyproject.toml:"
_REASON = "Say here why this is acceptable"


@dataclass
class Group:
    finding: Finding  # the first library's, of those that are not peripheral if there are any
    is_advisory: bool
    paths: list[str] = field(default_factory=list)

    @property
    def flags(self) -> RuleFlag:
        return flags_of([self.finding])

    @property
    def level(self) -> Severity:
        """The severity for a CI system, to which "error" means whatever fails the gate."""
        return "error" if self.fails and not self.is_advisory else "warning"

    @property
    def fails(self) -> bool:
        return gate.fails(self.finding)


def grouped(result: Result) -> list[Group]:
    groups: dict[tuple[str, str, str], Group] = {}
    for path, finding in sorted(result.all_findings(), key=lambda each: each[1].is_peripheral):
        key = finding.rule, finding.severity, finding.message
        group = groups.setdefault(key, Group(finding, result.is_advisory))
        if path is not None and path not in group.paths:
            group.paths.append(path)
    return sorted(groups.values(), key=_rank)


def _rank(group: Group) -> tuple[int, ...]:
    finding, flags = group.finding, group.flags
    return (
        finding.severity != "error",
        finding.is_peripheral,
        RuleFlag.SECONDARY in flags,
        not (RuleFlag.PROVES_OTHER_RELEASE in flags or finding.leaves_unproven),
        -len(group.paths),
    )


def headline(result: Result) -> str:
    text = f"{result.title} on {result.tensorflow}" if result.tensorflow.version else result.title
    return f"{text} (an early warning)" if result.is_advisory else text


class SkippedGroup(NamedTuple):
    """One reason for which a check was not made, with all the libraries that it holds for."""

    skipped: NotExamined
    paths: list[str]
    level: Severity  # for a CI system, as in `Group`

    @property
    def lines(self) -> list[str]:
        skipped = self.skipped
        where = f" in {places(self.paths)}" if self.paths else ""
        remedy = [f"to have it examined, {skipped.remedy}"] if skipped.remedy else []
        return [f"{skipped.check}{where}: {skipped.reason}", *remedy]


def skipped_checks(result: Result) -> list[SkippedGroup]:
    groups: dict[NotExamined, SkippedGroup] = {}
    for path, skipped in result.all_skipped():
        level: Severity = "error" if gate.fails(skipped) and not result.is_advisory else "warning"
        group = groups.setdefault(skipped, SkippedGroup(skipped, [], level))
        if path is not None:
            group.paths.append(path)
    return list(groups.values())


def waiver_lines(report: Report, results: Iterable[Result]) -> list[str]:
    """Return the TOML that would waive the failures of these results."""
    failing = [result for result in results if not result.passes(report.strict)]
    if not failing:
        return []
    from abicheck.engine.waiver_entries import as_toml, entry_for

    entries = filter(None, (entry_for(each, report.strict, _REASON) for each in failing))
    return "\n".join(dict.fromkeys(map(as_toml, entries))).splitlines()


def places(paths: list[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def tally(result: Result) -> str:
    """Count what loads, and what the user's settings have kept out of the verdict."""
    parts = [_loading(result)] if result.libraries else []
    if result.ops:
        registered = sum(each.provider is not None for each in result.ops)
        parts.append(f"{registered} of {len(result.ops)} ops are registered")
    if result.excluded:
        parts.append(f"{len(result.excluded)} excluded")
    waived = [each.rule for each in result.suppressed if each.reason]
    ignored = [each.rule for each in result.suppressed if not each.reason]
    for rules, verb in ((ignored, "suppressed"), (waived, "waived")):
        if rules:
            parts.append(f"{len(rules)} {verb} ({', '.join(sorted(set(rules)))})")
    return "; ".join(parts)


def _loading(result: Result) -> str:
    total = len(result.libraries)
    loading = sum(library.loads or bool(library.loads_after) for library in result.libraries)
    if total == 1:
        return "the library loads" if loading else "the library does not load"
    if 0 < loading < total and all(map(_loads_or_is_optional, result.libraries)):
        return f"the {loading} libraries that it needs load" if loading > 1 else "its library loads"
    return f"{loading} of {total} libraries load"


def _loads_or_is_optional(library: LibraryResult) -> bool:
    excuses = [each.is_peripheral and each.severity == "warning" for each in library.findings]
    return library.loads or bool(library.loads_after) or (any(excuses) and all(excuses))


def grid_rows(matrix: Matrix) -> list[list[str]]:
    flavors = sorted({flavor for row in matrix.grid.values() for flavor in row})

    def cell(version: str, flavor: str) -> str:
        is_ignored = f"{flavor}=={version}" in matrix.ignored
        return "failure ignored" if is_ignored else matrix.grid[version].get(flavor, "-")

    rows = [[version, *(cell(version, f) for f in flavors)] for version in matrix.grid]
    return [["version", *flavors], *rows]


def support(matrix: Matrix) -> tuple[str, list[str]]:
    """A heading, and the lines under it."""
    lines = [f"Requires-Dist: {line}" for line in matrix.requires_dist]
    if len(lines) > 1:
        heading = "The evidence supports either of these. Both together install two TensorFlows:"
        return heading, [lines[0], *(part for line in lines[1:] for part in ("or", line))]
    return "The evidence supports" + (":" if lines else " no TensorFlow release."), lines
