"""Takes out of a WORKSPACE the macros that would set up repositories which have stand-ins."""

import ast
import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from abicheck.rebuild.backends.bazel.starlark import (
    BUILT_IN,
    LoadStatement,
    as_load,
    call_of,
    declared_in,
    loads,
    own_names,
    statements,
)
from abicheck.rebuild.sources.tree import SourceTree


def without_setup(text: str, tree: SourceTree, is_replaced: Callable[[LoadStatement], bool]) -> str:
    """Return a WORKSPACE with each load() commented out whose file will not exist in the copy.

    So is every later statement that uses a name from such a file.
    """
    lines = text.split("\n")
    reader = _WorkspaceReader(text, tree, is_replaced)
    for statement in statements(text):
        span = slice(statement.lineno - 1, statement.end_lineno)
        if load := as_load(statement):
            is_kept = reader.read_load(load)
        else:
            is_kept = reader.read_statement(statement, "\n".join(lines[span]))
        if not is_kept:
            lines[span] = [f"# {line}" for line in lines[span]]
    return "\n".join(lines)


class _WorkspaceReader:
    """Goes through a WORKSPACE in order, and tells which statements can still run in the copy."""

    def __init__(
        self, text: str, tree: SourceTree, is_replaced: Callable[[LoadStatement], bool]
    ) -> None:
        self._tree, self._is_replaced = tree, is_replaced
        self._own = {"", *own_names(text)}
        self._replaced = [f"@{load.repository}//" for load in loads(text) if is_replaced(load)]
        self._repositories = set(BUILT_IN)  # that the kept statements have declared
        self._undefined: set[str] = set()  # the names that only dropped statements define

    def read_load(self, load: LoadStatement) -> bool:
        """Take in a load(), and return whether its file and all that this loads will exist."""
        texts = [text for _, text in _own_files(load, self._tree, self._own, Path(), set())]
        needed = [load, *chain.from_iterable(map(loads, texts))]
        is_kept = not any(map(self._is_lost, needed))
        self._note(is_kept, set(load.symbols), "\n".join(texts))
        return is_kept

    def read_statement(self, statement: ast.stmt, source: str) -> bool:
        """Take in any other statement, and return whether all that it uses will exist."""
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        is_kept = self._undefined.isdisjoint(name.id for name in names)
        if call_of(statement, "register_toolchains"):
            is_kept &= not any(prefix in source for prefix in self._replaced)
        self._note(is_kept, {name.id for name in names if isinstance(name.ctx, ast.Store)}, source)
        return is_kept

    def _note(self, is_kept: bool, defined: set[str], source: str) -> None:
        """Record the names that a statement defines, and the repositories that it declares."""
        if is_kept:
            self._repositories |= declared_in(source)
            self._undefined -= defined
        else:
            self._undefined |= defined

    def _is_lost(self, load: LoadStatement) -> bool:
        """Whether a load's file is absent, or its repository is replaced or came from a macro."""
        if load.repository in self._own:
            is_absent = not os.path.exists(self._tree.root.joinpath(*load.file))
            return is_absent and "//" in load.label
        is_from_a_macro = bool(self._undefined) and load.repository not in self._repositories
        return self._is_replaced(load) or is_from_a_macro


def _own_files(
    load: LoadStatement, tree: SourceTree, own: set[str], package: Path, seen: set[Path]
) -> Iterator[tuple[Path, str]]:
    """Yield the path and text of the workspace's own files that a load reaches, directly or not."""
    if "//" in load.label:
        package = Path(load.file.package)
    path = package / load.file.name
    if load.repository in own and path not in seen:
        seen.add(path)
        text = tree.text(path)
        yield path, text
        for inner in loads(text):
            yield from _own_files(inner, tree, own, package, seen)
