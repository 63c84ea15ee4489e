"""Workflow commands, which GitHub Actions shows as annotations."""

from collections.abc import Iterator
from typing import NamedTuple

from abicheck.report.groups import (
    HOW_TO_WAIVE,
    grouped,
    headline,
    places,
    skipped_checks,
    support,
    tally,
    waiver_lines,
)
from abicheck.report.safe import plain
from abicheck.results import Report

_KEPT = 10  # of each level, in a step


class _Annotation(NamedTuple):
    level: str
    title: str
    lines: list[str]


def render(report: Report) -> str:
    annotations, commands = list(_annotations(report)), list[str]()
    for level in ("error", "warning", "notice"):
        alike = [each for each in annotations if each.level == level]
        if len(alike) > _KEPT:
            rest = alike[_KEPT - 1 :]
            lines = [line for each in rest for line in ("", each.title, *each.lines)]
            alike[_KEPT - 1 :] = [_Annotation(level, f"abicheck: {len(rest)} more", lines)]
        commands += map(_command, alike)
    return "".join(f"{line}\n" for line in commands)


def _annotations(report: Report) -> Iterator[_Annotation]:
    yield from (_Annotation("error", "abicheck", [error.message]) for error in report.errors)
    for matrix in report.matrices:
        heading, lines = support(matrix)
        yield _Annotation("notice", matrix.artifact, [heading, *lines])
    if lines := [f"{each.path}: {each.verdict}: {each.summary}" for each in report.projects]:
        yield _Annotation("notice", "abicheck", lines)
    if report.summary:
        yield _Annotation("notice", "abicheck", [*report.summary, report.fix or ""])
    for result in report.results:
        for group in grouped(result):
            finding = group.finding
            where = [f"in {places(group.paths)}"] if group.paths else []
            lines = [finding.message, *where, *finding.evidence, *finding.help.splitlines()]
            yield _Annotation(group.level, f"{finding.rule}: {headline(result)}", lines)
        for skipped in skipped_checks(result):
            yield _Annotation(skipped.level, f"not examined: {headline(result)}", skipped.lines)
        yield _Annotation(
            "notice", headline(result), [f"{result.verdict}: {tally(result)}", *result.notes]
        )
    yield from (_Annotation("warning", "abicheck", [warning]) for warning in report.warnings)
    if entries := waiver_lines(report, report.results):
        yield _Annotation("notice", "abicheck", [HOW_TO_WAIVE, *entries])


def _command(annotation: _Annotation) -> str:
    def escape(text: str) -> str:
        return plain(text).replace("%", "%25")

    level, title, lines = annotation
    # The log shows only the message, so that starts with the title.
    message = "%0A".join(map(escape, [title, *lines]))
    return f"::{level} title={escape(title).replace(':', '%3A').replace(',', '%2C')}::{message}"
