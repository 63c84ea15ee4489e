from typing import TYPE_CHECKING

import click

from abicheck.cli.checking import baseline_option, checking

if TYPE_CHECKING:
    from abicheck.engine.config import Config
    from abicheck.results import Report

_LIBRARY_HELP = "An op library, or a folder of them, that is loaded by hand. Repeatable."


@click.command(short_help="Check that a SavedModel's ops are all registered.")
@click.argument("paths", nargs=-1, required=True)
@click.option("--library", "libraries", multiple=True, metavar="PATH", help=_LIBRARY_HELP)
@baseline_option
@checking
def model(paths: tuple[str, ...], libraries: tuple[str, ...], config: "Config") -> "Report":
    """Say who registers each op of a SavedModel, and check the libraries that it needs.

    TensorFlow is not imported. Extensions count if they are installed beside it.
    """
    from abicheck.engine.pipeline import check
    from abicheck.engine.session import Session
    from abicheck.sources.models import SavedModels

    return check(Session(config), [SavedModels(paths, libraries)])
