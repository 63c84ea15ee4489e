"""Reads what a workspace's Starlark asks of other repositories. Python's parser reads it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abicheck.rebuild.sources.tree import SourceTree
from abicheck.util.python_source import parse_python

_LABEL = re.compile(r"""(["'])@@?([\w.-]+)(?://([\w/.+-]*)(?::([\w/.+=-]+))?)?\1(\s*:)?""")
_NAME = re.compile(r"""\bname\s*=\s*["']([\w.-]+)["']""")
BUILT_IN = frozenset({"bazel_tools", "platforms", "local_config_platform"})  # in every workspace


class Label(NamedTuple):
    """A target or a file within some repository, as in //package:name."""

    package: str
    name: str


class LoadStatement(NamedTuple):
    """A `load()` of symbols from a .bzl file."""

    label: str
    symbols: dict[str, str]  # the loaded name, by the one that it goes under

    @property
    def repository(self) -> str:
        """The name of the repository that is loaded from, or "" if the label names none."""
        if not self.label.startswith("@"):
            return ""
        return self.label.lstrip("@").partition("//")[0]

    @property
    def file(self) -> Label:
        """The package and the name of the loaded file."""
        package, _, name = self.label.rpartition("//")[2].rpartition(":")
        return Label(package, name)


def is_starlark(path: Path) -> bool:
    return path.suffix in (".bzl", ".bazel", ".BUILD") or path.stem in ("BUILD", "WORKSPACE")


def statements(text: str) -> list[ast.stmt]:
    """Parse Starlark. A malformed file has no statements, and Bazel will explain why."""
    tree = parse_python(text)
    return tree.body if tree else []


def calls(text: str, function: str) -> Iterator[dict[str, str]]:
    """Yield the constant keyword arguments, as strings, of each top-level call of a function."""
    for statement in statements(text):
        if call := call_of(statement, function):
            yield _constant_keywords(call)


def loads(text: str) -> Iterator[LoadStatement]:
    """Yield the load() statements of a Starlark file."""
    for statement in statements(text):
        if load := as_load(statement):
            yield load


def own_names(workspace_file: str) -> set[str]:
    """Return the name that a WORKSPACE gives itself, in a set that is empty if it gives none."""
    return {call["name"] for call in calls(workspace_file, "workspace") if "name" in call}


def declared_in(text: str) -> set[str]:
    """Return each `name = "..."` in Starlark, which are the targets or repositories it declares."""
    return set(_NAME.findall(re.sub(r"(?m)^\s*#.*", "", text)))


class RepositoryReferences:
    """The targets, conditions and loaded symbols that a workspace takes from each repository."""

    def __init__(self, tree: SourceTree) -> None:
        self.targets: dict[str, set[Label]] = defaultdict(set)
        self.conditions: dict[str, set[Label]] = defaultdict(set)
        self.symbols: dict[str, dict[Label, set[str]]] = defaultdict(lambda: defaultdict(set))
        for _, text in tree.texts(is_starlark):
            for _, repository, package, name, colon in _LABEL.findall(text):
                target = Label(package, name or package.rpartition("/")[2] or repository)
                if not _stays_inside(target) or name.endswith(".bzl"):
                    continue
                if colon:  # a key of select()
                    self.conditions[repository].add(target)
                else:
                    self.targets[repository].add(target)
            for load in loads(text):
                if load.repository and _stays_inside(load.file):
                    self.symbols[load.repository][load.file].update(load.symbols.values())
        names = {*self.targets, *self.conditions, *self.symbols}
        self.repositories = {name for name in names if re.fullmatch(r"[A-Za-z][\w.-]*", name)}


def _stays_inside(target: Label) -> bool:
    """Whether a label's path stays inside its repository's folder."""
    path = Path(target.package, target.name)
    return not path.is_absolute() and ".." not in path.parts


def call_of(statement: ast.stmt, function: str) -> ast.Call | None:
    """Return the call that a statement is, if it calls the function of this name."""
    match statement:
        case ast.Expr(ast.Call(ast.Name(name)) as call) if name == function:
            return call
    return None


def _constant_keywords(call: ast.Call) -> dict[str, str]:
    """Return a call's constant keyword arguments, as strings."""
    arguments = {}
    for keyword in call.keywords:
        if keyword.arg and isinstance(keyword.value, ast.Constant):
            arguments[keyword.arg] = str(keyword.value.value)
    return arguments


def as_load(statement: ast.stmt) -> LoadStatement | None:
    """Return a statement as a `LoadStatement`, or None if it is no load()."""
    call = call_of(statement, "load")
    if not call:
        return None
    words = [str(arg.value) for arg in call.args if isinstance(arg, ast.Constant)]
    if not words:
        return None
    label, *symbols = words
    return LoadStatement(label, {name: name for name in symbols} | _constant_keywords(call))
