"""The report for a terminal. It is styled; `click.echo` strips that where it is not wanted."""

import os
from collections.abc import Iterator, Sequence

import click

from abicheck.report import groups
from abicheck.report.safe import plain
from abicheck.results import Matrix, Report, Result

_COLOURS = {"compatible": "green", "unproven": "yellow", "incompatible": "red", "error": "red",
            "warning": "yellow", "not fetched": "red"}  # fmt: skip
_LONGEST_EVIDENCE = 240


def render(report: Report, verbose: bool = False) -> str:
    results = report.results if verbose or not report.matrices else _one_per_cause(report.results)
    blocks = [list(_result(result, verbose, report.warnings)) for result in results]
    blocks += [list(_matrix(matrix)) for matrix in report.matrices]
    blocks.append([f"{paint('warning')}: {plain(warning)}" for warning in report.warnings])
    blocks.append(
        [*map(plain, report.summary), *([f"  {plain(report.fix)}"] if report.fix else [])]
    )
    text = "\n\n".join("\n".join(block) for block in blocks if block)
    return f"{text}\n" if text else ""


def paint(word: str, text: str = "") -> str:
    return click.style(text or word, fg=_COLOURS.get(word), bold=word in _COLOURS)


def help_lines(help: str) -> Iterator[str]:
    for number, line in enumerate(help.splitlines()):
        label = " " * 5 if number else click.style("help:", fg="cyan")
        yield f"  {label} {plain(line)}"


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [
        max(len(row[n]) for row in cells if len(row) > n) for n in range(max(map(len, cells)))
    ]
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row[:-1], widths, strict=False)]
        yield "  " + "  ".join(paint(c.rstrip(), c) for c in [*padded, row[-1]] if c)


def _one_per_cause(results: Sequence[Result]) -> list[Result]:
    """A matrix's grid shows every result, so spell out only the first with each set of causes."""
    firsts: dict[object, Result] = {}
    for result in results:
        causes = frozenset(finding.rule for _, finding in result.all_findings())
        firsts.setdefault((result.artifact, causes, result.is_advisory), result)
    return list(firsts.values())


def _result(result: Result, verbose: bool, warnings: Sequence[str]) -> Iterator[str]:
    yield f"{click.style(plain(groups.headline(result)), bold=True)}: {paint(result.verdict)}"
    found = groups.grouped(result)
    advised: set[str] = set()
    for group in found:
        yield ""
        yield from _group(group, verbose)
        # One command often mends several causes, and needs saying only once.
        commands = {
            part
            for fix in group.finding.fixes
            for part in (fix.command or fix.advice, fix.aside)
            if part
        }
        if not commands <= advised:
            advised |= commands
            yield from help_lines(group.finding.help)
    if found:
        yield ""
    if verbose or result.verdict == "unproven":
        yield from (f"  built for, by {plain(line)}" for line in result.built_for.evidence)
    yield from (f"  skipped: {plain(line)}" for line in groups.skipped_checks(result))
    yield from (f"  note: {plain(note)}" for note in result.notes if note not in warnings)
    location = result.tensorflow.location
    location = os.path.basename(location) if location.endswith(".whl") else location
    parts = filter(None, [groups.tally(result), f"TensorFlow is {plain(location)}"])
    yield click.style(f"  {'; '.join(parts)}", dim=True)


def _group(group: groups.Group, verbose: bool) -> Iterator[str]:
    finding = group.finding
    label = paint(finding.severity, f"{finding.severity}[{finding.rule}]")
    yield f"{label}: {click.style(plain(finding.message), bold=True)}"
    for place in group.paths if verbose or not group.paths else [groups.places(group.paths)]:
        yield f"  --> {plain(place)}"
    for line in map(plain, finding.evidence):
        is_long = len(line) > _LONGEST_EVIDENCE and not verbose
        yield f"      {line[:_LONGEST_EVIDENCE]}..." if is_long else f"      {line}"


def _matrix(matrix: Matrix) -> Iterator[str]:
    yield click.style(plain(matrix.artifact), bold=True)
    yield from columns(groups.grid_rows(matrix))
    heading, lines = groups.support(matrix)
    yield f"  {heading}"
    yield from (f"    {line}" for line in lines)
