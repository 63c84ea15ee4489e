"""The report for a terminal. It is styled; `click.echo` strips that where it is not wanted."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from abicheck.advice.plan import Plan
from abicheck.outcomes import Fix, format_fixes
from abicheck.report import groups
from abicheck.report.safe import plain
from abicheck.report.view import ResultView
from abicheck.results import Matrix, Report, Result
from abicheck.util.words import counted

_COLOURS = {"compatible": "green", "unproven": "yellow", "incompatible": "red", "error": "red",
            "warning": "yellow", "not fetched": "red", "not checked": "red"}  # fmt: skip
_LONGEST_EVIDENCE = 240


def render(report: Report, verbose: bool = False, *, offers_waivers: bool = True) -> str:
    results = report.results if verbose or not report.matrices else _one_per_cause(report.results)
    if len(report.projects) > 1 and not verbose:  # each file's line says what passed
        results = [result for result in results if not result.passes(report.strict)]
    views = [ResultView.of(result, verbose, report.strict) for result in results]
    blocks = [[*_result(view, verbose, report.warnings), *_plan(view.plan)] for view in views]
    blocks += [list(_matrix(matrix)) for matrix in report.matrices]
    blocks.append([f"{paint('warning')}: {plain(warning)}" for warning in report.warnings])
    rows = [[each.path, each.verdict, each.summary] for each in report.projects]
    blocks.append([line.lstrip() for line in columns(rows)] if rows else [])
    closing = [*map(plain, report.summary), *([f"  {plain(report.fix)}"] if report.fix else [])]
    blocks.append([*closing, *_alternatives_to_joint_fixes(views)])
    if offers_waivers and (entries := groups.waiver_lines(report, results)):
        lines = [groups.HOW_TO_WAIVE, *(f"  {plain(line)}".rstrip() for line in entries)]
        blocks.append([click.style(line, dim=True) for line in lines])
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
        firsts.setdefault((result.artifact, result.verdict, causes, result.is_advisory), result)
    return list(firsts.values())


def _result(view: ResultView, verbose: bool, warnings: Sequence[str]) -> Iterator[str]:
    result = view.result
    yield f"{click.style(plain(groups.headline(result)), bold=True)}: {paint(result.verdict)}"
    for group, own_help in view.shown:
        yield ""
        yield from _group(group, verbose)
        yield from help_lines(format_fixes(own_help))
    if view.shown:
        yield ""
    if verbose:
        yield from (f"  built for, by {plain(line)}" for line in result.built_for.evidence)
        yield from _exemptions(result)
    yield from (f"  note: {line}; -v has details" for line in view.asides)
    for skipped in groups.skipped_checks(result):
        what, *remedy = map(plain, skipped.lines)
        yield f"  {paint('unproven', 'not examined')}: {what}"
        yield from (f"      {line}" for line in remedy)
    yield from (f"  note: {plain(note)}" for note in result.notes if note not in warnings)
    location = result.tensorflow.location
    location = os.path.basename(location) if location.endswith(".whl") else location
    parts = [groups.tally(result), location and f"TensorFlow is {plain(location)}"]
    if any(parts):
        yield click.style(f"  {'; '.join(filter(None, parts))}", dim=True)


def _exemptions(result: Result) -> Iterator[str]:
    counts = Counter(each for library in result.libraries for each in library.not_applicable)
    for exempt, count in counts.items():
        libraries = counted(count, "library", "libraries")
        yield f"  {exempt.check} does not apply to {libraries}: {plain(exempt.proof)}"


def _plan(plan: Plan) -> Iterator[str]:
    fixes = [] if plan.is_joint else plan.fixes
    for best in fixes[:1]:
        label = click.style("fix:", fg="cyan", bold=True)
        yield f"{label} {plain(best.advice)}" + ":" * bool(best.command)
        below = best.command, best.aside and f"({best.aside})"
        yield from (f"  {plain(line)}" for line in below if line)
    yield from map(_alternative, fixes[1:])


def _alternatives_to_joint_fixes(views: Sequence[ResultView]) -> Iterator[str]:
    is_several = len({view.result.title for view in views if view.plan.fixes}) > 1
    for view in (view for view in views if view.plan.is_joint):
        whose = f"for {view.result.title}, " if is_several else ""
        for fix in (each for each in view.plan.fixes if not each.is_joint):
            yield _alternative(replace(fix, advice=whose + fix.advice))


def _alternative(fix: Fix) -> str:
    """One line, with the command last so that it can be copied."""
    advice = f"{fix.advice} ({fix.aside})" if fix.aside else fix.advice
    line = format_fixes([replace(fix, advice=advice, aside="")])
    return f"{click.style('or', fg='cyan')} {plain(line)}"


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
