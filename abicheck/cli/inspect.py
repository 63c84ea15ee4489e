import click

from abicheck.cli.options import TF_HELP, text_or_json
from abicheck.cli.terminal import show


@click.command(short_help="Show how a library, wheel or TensorFlow was built.")
@click.argument("path", required=False)
@click.option("--tf", "tensorflow", metavar="TENSORFLOW", help=TF_HELP)
@text_or_json
def inspect(path: str | None, tensorflow: str | None, format_: str) -> None:
    """Show how a library, wheel or TensorFlow was built, beside the TensorFlow in use.

    Without PATH, show the TensorFlow in use.
    """
    from abicheck.artifacts import inputs
    from abicheck.describe import describe_artifact, describe_tensorflow
    from abicheck.report import details, json
    from abicheck.tf.locate import is_tensorflow, locate, locate_if_any
    from abicheck.tf.profile import Profile

    artifacts, sources = [], []
    if path is None:
        sources = [locate(tensorflow)]
    elif is_tensorflow(path):
        sources = [locate(text) for text in (path, tensorflow) if text]
    else:
        openers = inputs.wheels(path) if inputs.is_requirement(path) else inputs.libraries(path)
        artifacts = [describe_artifact(opener()) for opener in openers]
        sources = list(filter(None, [locate_if_any(tensorflow)]))
    tensorflows = [describe_tensorflow(Profile(source)) for source in sources]
    if format_ == "json":
        show(json.document(artifacts=artifacts, tensorflows=tensorflows))
    else:
        beside = tensorflows[0] if tensorflows else None
        blocks = [details.render_artifact(artifact, beside) for artifact in artifacts]
        show("\n".join(blocks or map(details.render_tensorflow, tensorflows)))
