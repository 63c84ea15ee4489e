"""Markdown, for a job summary."""

import re
from collections.abc import Iterator, Sequence

from abicheck.outcomes import Fix, format_fixes
from abicheck.report import groups
from abicheck.report.safe import plain
from abicheck.report.view import ResultView
from abicheck.results import Report


def render(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield "## abicheck"
    yield from (f"**Could not check:** {_text(error.message)}" for error in report.errors)
    if report.projects:
        cells = [(each.path, each.verdict, each.summary) for each in report.projects]
        rows = [f"| {' | '.join(map(_text, row))} |" for row in cells]
        yield "\n".join(["| File | Verdict | What was checked |", "|---|---|---|", *rows])
    for matrix in report.matrices:
        yield f"### {_text(matrix.artifact)}"
        head, *rows = (f"| {' | '.join(map(_text, row))} |" for row in groups.grid_rows(matrix))
        yield "\n".join([head, "|---" * (head.count("|") - 1) + "|", *rows])
        heading, lines = groups.support(matrix)
        yield from [heading, _code(lines)] if lines else [heading]
    for result in report.results:
        yield f"### {_text(groups.headline(result))}: {result.verdict}"
        view = ResultView.of(result, verbose=True, strict=False)
        for group, own_help in view.shown:
            finding = group.finding
            yield f"**{finding.severity}** `{finding.rule}`: {_text(finding.message)}"
            where = [f"in {groups.places(group.paths)}"] if group.paths else []
            yield _code([*where, *finding.evidence, *_labelled("help", own_help)])
        yield from [_code(_labelled("fix", view.plan.fixes))] if view.plan.fixes else []
        remarks = [
            groups.tally(result),
            *result.notes,
            *(f"not examined: {'; '.join(s.lines)}" for s in groups.skipped_checks(result)),
        ]
        yield "\n".join(f"- {_text(remark)}" for remark in remarks if remark)
    yield from (f"**Warning:** {_text(warning)}" for warning in report.warnings)
    yield from map(_text, report.summary)
    if report.fix:
        yield _code([report.fix])
    if entries := groups.waiver_lines(report, report.results):
        yield from (_text(groups.HOW_TO_WAIVE), _code(entries))


def _labelled(label: str, fixes: Sequence[Fix]) -> list[str]:
    return f"{label}: {format_fixes(fixes)}".splitlines() if fixes else []


def _text(text: str) -> str:
    """Escapes whatever could start markup, HTML, a mention or a bare link."""
    escaped = re.sub(
        r"[\\`*_\[\]|~$#!@]|:(?=\S)|(?<=www)\.|^[-+=]", r"\\\g<0>", plain(text).strip()
    )
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _code(lines: Sequence[str]) -> str:
    body = "\n".join(map(plain, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"
