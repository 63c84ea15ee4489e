"""Says what to do about a failed build: all of it at once, so that the next try is the last."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abicheck import compile_errors
from abicheck.db import conda_packages
from abicheck.db.python_renames import PACKAGE_OF_MODULE
from abicheck.rebuild.backends.bazel.stand_ins import KNOWN
from abicheck.rebuild.backends.bazel.starlark import RepositoryReferences
from abicheck.rebuild.backends.failure import (
    NEEDS_GCC,
    NO_NETWORK,
    BuildError,
    NotBuilt,
    excerpt,
    has_compiler_error,
    needs_cuda,
    where_is,
)
from abicheck.rebuild.request import Request
from abicheck.rebuild.sources import migrate
from abicheck.rebuild.sources.includes import included_by
from abicheck.rebuild.sources.tree import SourceTree
from abicheck.tensorflow.host import Host

_ABSENT_HEADER = re.compile(r"error: '?([\w./+-]+)'?(?: file not found|: No such file)")
_ABSENT_OTHER = re.compile(
    r"cannot find (-l[\w.+-]+)|(?<!-- )Could NOT find (\w+)"  # with dashes, it was optional
    r"|\b([\w.+-]+): (?:[cC]ommand )?not found|make\S*: ([\w.+-]+): No such file"
)
_ABSENT_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_PYTHON_TOOLS = frozenset({"auditwheel", "cython", "pytest", "twine", "virtualenv"})
_TENSORFLOWS = re.compile(r"(tensorflow|tsl|xla)/")
_OLD_SOURCES = "These sources are for an older TensorFlow"
FOR_A_FAILED_DOWNLOAD = "Check the network, or give Bazel a copy: -- --override_repository=NAME=DIR"
_ADVICE = {
    r"No space left on device": "Free some space, or set ABICHECK_CACHE_DIR to a larger disk",
    r"no such (target|package) '(?!@)": "Name a target that exists, or none to build every library",
    r"Error downloading|Unknown host|Failed to fetch|Error accessing registry": (
        f"The workspace downloads a repository. {FOR_A_FAILED_DOWNLOAD}"
    ),
    NO_NETWORK: "Its build downloads something. Check the network",
    r"Killed signal|unable to execute command: Killed": "It ran out of memory: lower --jobs",
}


class NextStep(NamedTuple):
    """A piece of advice for a failed build, and the option that follows it, if there is one."""

    reason: str
    option: str = ""  # of abicheck rebuild


def with_next_steps(error: BuildError, request: Request, tree: SourceTree, host: Host) -> NotBuilt:
    """Return a build's error as a `NotBuilt` whose message says all that the user should do.

    A compiler stops at the first missing header, so the sources are searched for the rest.
    """
    steps = [*_absent_submodules(tree), *in_log(error.output, request)]
    if has_compiler_error(error.output):
        if not request.migrate and migrate.migrated(tree, host):
            steps.append(NextStep(_OLD_SOURCES, "--migrate"))
        steps += _conda_steps(_headers_without_stand_in(tree), request)
        steps += _manual_edits(error.output, host)
    sentences = [error.what, worded(steps), where_is(error.log)]
    return NotBuilt(". ".join(filter(None, sentences)), error.details)


def in_log(output: str, request: Request) -> Iterator[NextStep]:
    """Yield the next steps that a failed build's output calls for."""
    errors = "\n".join([*excerpt(output), *re.findall(r".*\berror:.*", output)])
    if not request.migrate and migrate.would_mend(errors):
        yield NextStep(_OLD_SOURCES, "--migrate")
    for pattern, advice in _ADVICE.items():
        if re.search(pattern, output):
            yield NextStep(advice)
    if needs_cuda(output) and not request.cuda:
        yield NextStep("It needs CUDA", "--cuda")
    if NEEDS_GCC.search(errors) and request.compiler != "gcc":
        yield NextStep("It was written for GCC", "--compiler gcc")
    for module in _ABSENT_MODULE.findall(output):
        package = PACKAGE_OF_MODULE.get(module, module)
        yield NextStep(f"Its build imports {module}", f"--build-requires {package}")
    yield from _absent_files(output, request)


def _absent_files(output: str, request: Request) -> Iterator[NextStep]:
    """Yield next steps for the headers, libraries and programs that a build did not find."""
    headers = _ABSENT_HEADER.findall(output)
    others = ["".join(groups) for groups in _ABSENT_OTHER.findall(output)]
    yield from _conda_steps([*headers, *others], request)
    if unshipped := sorted(set(filter(_TENSORFLOWS.match, headers))):
        yield NextStep(f"This TensorFlow does not ship {', '.join(unshipped)}")
    libraries = [name for name in others if name.startswith("-l")]
    for name in sorted(_PYTHON_TOOLS.intersection(others)):
        yield NextStep(f"Its build runs {name}", f"--build-requires {name}")
    for name in (*headers, *libraries):
        is_explained = name in unshipped or name.startswith(("cuda", "-lcudart"))
        if not (is_explained or conda_packages.providing(name)):
            yield NextStep(
                f"If {name} is another package's, add it from conda-forge with --conda NAME"
            )


def worded(steps: Iterable[NextStep]) -> str:
    """Return next steps as sentences, each step once, with a last one that sums up the options."""
    distinct: dict[str, NextStep] = {}
    for step in steps:
        distinct.setdefault(step.option or step.reason, step)
    sentences, options = [], []
    for step in distinct.values():
        if step.option:
            sentences.append(f"{step.reason}: add {step.option}")
            options.append(step.option)
        else:
            sentences.append(step.reason)
    if len(options) > 1:
        sentences.append(f"In all, add: {' '.join(options)}")
    return ". ".join(sentences)


def _absent_submodules(tree: SourceTree) -> Iterator[NextStep]:
    """Yield a next step for each git submodule that is not checked out."""
    for path in re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", tree.text(".gitmodules")):
        if not any(entry.parent.is_relative_to(path) for entry in tree.entries):
            yield NextStep(f"Its submodule {path} is empty: run `git submodule update --init`")


def _headers_without_stand_in(tree: SourceTree) -> Iterator[str]:
    """Yield the outside headers, less those that come from a stand-in for a Bazel repository."""
    stand_ins = RepositoryReferences(tree).repositories.intersection(KNOWN)
    for header in included_by(tree, {}):
        package = conda_packages.providing(header) or header
        if not any(name.endswith(package) for name in stand_ins):
            yield header


def _manual_edits(output: str, host: Host) -> Iterator[NextStep]:
    """Yield the changes to the sources that `--migrate` cannot make."""
    for found in compile_errors.diagnose(output, host.minor):
        if found.edit and not found.is_migrated:
            yield NextStep(f"{found.subject}: {found.facts[0].rstrip('.')}, so {found.edit}")


def _conda_steps(names: Iterable[str], request: Request) -> Iterator[NextStep]:
    """Yield a `--conda` step for each header, library or program that conda-forge provides.

    Packages that the request already has are left out.
    """
    given = {re.split(r"[=<> ]", spec)[0] for spec in request.packages}
    for name in names:
        package = conda_packages.providing(name)
        if package and package not in given:
            yield NextStep(f"It needs {name}", f"--conda {package}")
