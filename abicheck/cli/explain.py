import dataclasses
import sys

import click

from abicheck import limits
from abicheck.cli.options import TF_HELP, text_or_json
from abicheck.cli.terminal import show


@click.command(short_help="Explain a rule name, a symbol, or a pasted error.")
@click.argument("text", nargs=-1, required=True)
@click.option("--tf", "tensorflow", metavar="TENSORFLOW", help=TF_HELP)
@text_or_json
def explain(text: tuple[str, ...], tensorflow: str | None, format_: str) -> None:
    """Explain a rule name, a mangled symbol, or a pasted error. `-` reads standard input."""
    from abicheck.commands.explain import command
    from abicheck.report import json
    from abicheck.report.explanation import render

    pasted = " ".join(text)
    if pasted == "-":
        pasted = sys.stdin.buffer.read(4 * limits.LOG_BYTES + 1).decode(errors="replace")
    answer = command.explain(pasted, tensorflow)
    is_json = format_ == "json"
    show(json.document(explanations=[dataclasses.asdict(answer)]) if is_json else render(answer))
