"""Text for `abicheck run`."""

import shutil
from collections.abc import Iterator, Sequence

import click

from abicheck.commands.run.diagnosis import Diagnosis
from abicheck.report import text
from abicheck.report.safe import plain

_CONCLUSIONS = {
    "no-tensorflow": "TensorFlow was not loaded, so no extension is involved.",
    "no-extension": "No extension is involved: none was loaded. This is not an ABI problem.",
    "no-abi-finding": "No ABI finding: the loaded extensions match this TensorFlow as far as their "
    "files show. Look at the input, or for a bug in the code on the stack.",
    "abi-finding": "An extension's ABI is implicated: it does not match this TensorFlow.",
    "processor": "An extension uses an instruction set that this processor probably lacks.",
    "unknown": "ABI is not ruled out: something that was loaded is unchecked, or in doubt.",
}


def render(diagnosis: Diagnosis) -> str:
    is_timeout = diagnosis.event == "timeout"
    title = "the command timed out" if is_timeout else f"the command was ended by {diagnosis.event}"
    lines = ["", click.style(f"abicheck: {title}", bold=True, fg="red")]
    if diagnosis.event == "SIGKILL":
        lines.append("That signal comes from outside, most often because memory ran out.")
    elif diagnosis.event == "SIGILL":
        lines.append("Either the processor lacks an instruction set, or the code reached a trap.")
    no_frames = "none could be read" if shutil.which("gdb") else "install gdb to see them"
    lines += _section(
        "Python stack, most recent call first", diagnosis.python_stack, "none recorded", 20
    )
    lines += _section("Native frames", diagnosis.native_stack, no_frames, 12)
    lines += _section("Extension libraries loaded", diagnosis.extensions, "none", 10)
    lines += ["", *text.render(diagnosis.report, offers_waivers=False).splitlines()]
    lines += [f"could not check: {plain(error.message)}" for error in diagnosis.report.errors]
    lines += [""] if lines[-1] else []
    return "\n".join([*lines, click.style(_CONCLUSIONS[diagnosis.conclusion], bold=True), ""])


def _section(title: str, items: Sequence[str], if_empty: str, most: int) -> Iterator[str]:
    yield ""
    yield f"{title}:" if items else f"{title}: {if_empty}"
    # Both ends matter: one has the fault, and the other the user's own code.
    if len(items) > most:
        items = [*items[: most - 4], f"... {len(items) - most} more", *items[-4:]]
    for item in map(plain, items):
        yield f"  {item}" if len(item) <= 200 else f"  {item[:110]} ... {item[-85:]}"
