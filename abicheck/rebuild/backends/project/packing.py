"""Packs the libraries that Bazel has built into a wheel, with the workspace's own setup.py."""

import dataclasses
from pathlib import Path

from abicheck.errors import AbicheckError
from abicheck.rebuild.backends import BuildOutput
from abicheck.rebuild.backends.project.attempt import Attempt
from abicheck.rebuild.backends.project.environment import CudaUse
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import plan
from abicheck.rebuild.sources.find import SelfBuildingProject
from abicheck.rebuild.sources.plan import BuildStep
from abicheck.rebuild.sources.tree import Rewrites, SourceTree
from abicheck.tensorflow.host import Host

_FILES_OF_SETUP = ("setup.py", "setup.cfg", "MANIFEST.in")


def needs_a_wheel(request: Request) -> bool:
    """Whether the request is for a package, and has no published wheel to put libraries into."""
    is_for_a_package = request.migrate or request.test_command or request.own_tests
    return bool(is_for_a_package) and not (request.into or request.targets)


def add_wheel(
    built: BuildOutput,
    tree: SourceTree,
    host: Host,
    request: Request,
    migrated: Rewrites,
    stage: Path,
) -> None:
    """Add the workspace's wheel to `built`, or a warning if its setup.py fails."""
    step, moved = _setup_of_workspace(tree, migrated)
    if not step:
        return
    migrated = {**migrated, **moved}
    project = SelfBuildingProject(tree, Path(), [step], ())
    request = dataclasses.replace(request, cuda=False)
    libraries = {Path(name): file for name, file in built.files.items()}
    try:
        packed = Attempt(project, host, request, migrated, CudaUse.NONE).run(stage, libraries)
    except AbicheckError as error:
        built.warnings.append(f"{step.file} did not pack the libraries into a wheel: {error}")
        return
    built.files |= packed.files
    built.retag = True


def _setup_of_workspace(tree: SourceTree, migrated: Rewrites) -> tuple[BuildStep | None, Rewrites]:
    """Return the step that packs a workspace, and the files that it needs at the top.

    A setup.py with no package beside it is one that a script copies next to the package.
    """
    step = plan.main_step(tree.root)
    if step and step.system == "python":
        return step, {}
    scripts = [path for path in tree.entries if path.name == "setup.py"]
    if len(scripts) != 1:
        return None, {}
    folder = scripts[0].parent
    if any(path.name == "__init__.py" and folder in path.parent.parents for path in tree.entries):
        return BuildStep("python", scripts[0]), {}
    moved = {}
    for path in tree.entries:
        if path.parent == folder and path.name in _FILES_OF_SETUP:
            moved[Path(path.name)] = migrated.get(path) or tree.text(path)
    return BuildStep("python", Path("setup.py")), moved
