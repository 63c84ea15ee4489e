"""The releases of TensorFlow that an artifact, or one of its libraries, was built for."""

from collections.abc import Iterable

from abicheck.analysis import loading
from abicheck.analysis.classes import layout_comparison
from abicheck.analysis.context import CheckContext, LibraryContext, analysis
from abicheck.library.built_for import InferredReleases, infer_releases


@analysis
def artifact_built_for(context: CheckContext) -> InferredReleases:
    return _infer(context, context.libraries)


@analysis
def library_built_for(lib: LibraryContext) -> InferredReleases:
    """A package's libraries speak for one another unless they disagree. Loose ones do not."""
    context, own = lib.context, _infer(lib.context, [lib])
    shared = artifact_built_for(context) if lib.info.stamp else unstamped_built_for(context)
    is_shared = context.artifact.is_packaged and (own.builds & shared.builds or not own.evidence)
    return shared if is_shared else own


@analysis
def unstamped_built_for(context: CheckContext) -> InferredReleases:
    """A library that was rebuilt says nothing of those that were not."""
    return _infer(
        context, (x for x in context.libraries if loading.tf_imports(x) and not x.info.stamp)
    )


def _infer(context: CheckContext, libraries: Iterable[LibraryContext]) -> InferredReleases:
    users, host = list(filter(loading.tf_imports, libraries)), context.host
    narrow = [x.info for x in users if loading.tf_libraries(x) <= {host.framework.name}]
    return infer_releases(
        {lib.info: loading.tf_imports(lib) for lib in users},
        context.declared,
        [comparison.builds for comparison in map(layout_comparison, users) if comparison],
        framework_only=narrow if host.platform.is_in_release_table else (),
    )
