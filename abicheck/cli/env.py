from typing import TYPE_CHECKING, Any

import click

from abicheck.cli.checking import baseline_option, checking
from abicheck.cli.options import machine_option, offline_option, python_option

if TYPE_CHECKING:
    from abicheck.engine.config import Config
    from abicheck.results import Report


@click.command(short_help="Check the extensions of an environment, a lock file or an image.")
@click.argument("places", nargs=-1, metavar="[ENVIRONMENT | FILE]...")
@click.option("--root", metavar="DIR", help="An unpacked image, with its own system libraries.")
@click.option("--library-path", metavar="DIRS", default="", help="The image's LD_LIBRARY_PATH.")
@python_option("For a lock file. Default: .python-version, or the active one if it allows that.")
@click.option("--extra", "extras", multiple=True, metavar="NAME", help="An extra or a group of it.")
@machine_option
@offline_option
@baseline_option
@checking
def env(
    places: tuple[str, ...],
    library_path: str,
    machine: str | None,
    config: "Config",
    **options: Any,
) -> "Report":
    """Check every TensorFlow extension installed in ENVIRONMENT, by default the active one.

    Nothing is imported, so it works when `import tensorflow` crashes. A FILE is a uv.lock,
    poetry.lock, pylock.toml or requirements file, and nothing of it is installed. Give --tf a
    requirement to see how the extensions would fare after changing TensorFlow.
    """
    from abicheck.engine.pipeline import check
    from abicheck.engine.session import Session
    from abicheck.sources.places import Place

    # The config file's `tensorflow` says what a project supports, not what is installed here.
    tensorflows = click.get_current_context().params["tensorflow"]
    folders = [folder for folder in library_path.split(":") if folder]
    options |= {"tensorflows": tensorflows, "library_path": folders, "machine": machine or ""}
    sources = [Place(text, **options) for text in places] or [Place(None, **options)]
    return check(Session(config, machine or ""), sources)
