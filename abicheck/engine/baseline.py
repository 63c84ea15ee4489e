"""`--write-baseline`: adds waivers for today's failures to the project's settings."""

import datetime
from pathlib import Path

import tomli

from abicheck.engine.waiver_entries import HEADING, as_toml, baseline_entries
from abicheck.errors import AbicheckError, reason
from abicheck.results import Report
from abicheck.util.files import read_if_there
from abicheck.util.writing import write_whole


def write_baseline(report: Report, file: Path) -> int:
    """Append to a file, leaving all that it has as it is, and count the new waivers."""
    why = f"In the baseline of {datetime.date.today()}"
    entries: dict[str, None] = {}
    for result in report.results:
        entries |= dict.fromkeys(map(as_toml, baseline_entries(result, report.strict, why)))
    if not entries:
        return 0
    old = read_if_there(file).decode()
    added = "".join(f"\n{entry}" for entry in entries)
    if not old:
        added = added.lstrip()
    elif not old.endswith("\n"):
        added = f"\n{added}"
    new = old + (added.replace("\n", "\r\n") if "\r\n" in old else added)
    try:
        tomli.loads(new.removeprefix("\ufeff"))
    except ValueError as error:
        raise AbicheckError(
            f"{file}: no waiver can be added to an inline table or list. Write each as {HEADING}"
        ) from error
    try:
        write_whole(file, new.encode())
    except OSError as error:
        raise AbicheckError(f"{file}: cannot write the baseline: {reason(error)}") from error
    return len(entries)
