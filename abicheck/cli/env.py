from typing import TYPE_CHECKING

import click

from abicheck.cli.options import checking, offline_option

if TYPE_CHECKING:
    from abicheck.engine.config import Config
    from abicheck.results import Report


@click.command(short_help="Check every TensorFlow extension in an environment.")
@click.argument("environment", required=False)
@offline_option
@checking
def env(environment: str | None, offline: bool, config: "Config") -> "Report":
    """Check every TensorFlow extension installed in ENVIRONMENT, by default the active one.

    Nothing is imported, so it works when `import tensorflow` crashes. Give --tf a requirement to
    see how the extensions would fare after changing TensorFlow.
    """
    from abicheck.commands.env.extensions import check_environment
    from abicheck.engine.session import Session

    # The config file's `tensorflow` says what a project supports, not what is installed here.
    tensorflows = click.get_current_context().params["tensorflow"]
    return check_environment(Session(config), environment, tensorflows, offline)
