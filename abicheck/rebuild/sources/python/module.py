"""A Python module that is edited in place, so that all the rest of its text stays as it was."""

import ast
import codecs
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from abicheck.util.python_source import parse_python

Located = ast.expr | ast.stmt


class Alias(NamedTuple):
    """What a name that an import binds stands for, with each import that binds it so."""

    meaning: str
    imports: list[ast.stmt]


def dotted(node: ast.AST) -> str:
    """Return the text of a name or of a chain such as `a.b.c`, or "" for any other node."""
    attributes = ""
    while isinstance(node, ast.Attribute):
        attributes = f".{node.attr}{attributes}"
        node = node.value
    return node.id + attributes if isinstance(node, ast.Name) else ""


class Module:
    """A module's text and syntax tree, with the edits that `edited` will apply."""

    def __init__(self, text: str) -> None:
        """One that this Python cannot parse has an empty `tree`, and so is never changed."""
        self._content = text.encode(errors="surrogateescape")
        self.tree = parse_python(text) or ast.Module([], [])
        self._newline = "\r\n" if b"\r\n" in self._content else "\n"
        lines = self._content.splitlines(keepends=True)
        self._line_starts = [0, *accumulate(map(len, lines))]
        if self._content.startswith(codecs.BOM_UTF8):
            self._line_starts[0] += len(codecs.BOM_UTF8)
        self._edits: dict[tuple[int, int], str] = {}

    def source_of(self, node: Located) -> str:
        """Return a node's text as it was written, before any edit."""
        start, end = self._span(node)
        return self._content[start:end].decode(errors="surrogateescape")

    def replace(self, node: Located, text: str) -> None:
        """Record an edit that puts `text` in the place of a node."""
        self._edits[self._span(node)] = text

    def remove_lines(self, node: Located) -> None:
        """Remove the whole lines that a node is on."""
        start = self._line_starts[node.lineno - 1]
        end = self._line_starts[node.end_lineno or node.lineno]
        self._edits[start, end] = ""

    def separator_after(self, statement: ast.stmt) -> str:
        """Return what joins another statement to this one, at the same depth."""
        before = self._content[self._line_starts[statement.lineno - 1] : self._span(statement)[0]]
        return "; " if before.strip() else f"\n{before.decode()}"

    def insert_at_top(self, code: str) -> None:
        """Put code after the docstring and the imports from __future__."""
        first = self._first_ordinary_statement()
        if first:
            line = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
            position = self._line_starts[line - 1]
        else:
            position = len(self._content)
            if self._content:
                code = "\n" + code
        self._edits[position, position] = code

    def _first_ordinary_statement(self) -> ast.stmt | None:
        """Return the first statement that is neither the docstring nor a __future__ import."""
        body = self.tree.body
        if ast.get_docstring(self.tree):
            body = body[1:]
        for statement in body:
            if not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
                return statement
        return None

    def aliases(self) -> dict[str, Alias]:
        """Map each name that an import binds to what it first stands for, and those imports."""
        found: dict[str, Alias] = {}
        for statement in ast.walk(self.tree):
            if not isinstance(statement, (ast.Import, ast.ImportFrom)):
                continue
            for name, meaning in _bound_by(statement):
                alias = found.setdefault(name, Alias(meaning, []))
                if alias.meaning == meaning:
                    alias.imports.append(statement)
        return found

    def dotted_names(self) -> Iterator[tuple[ast.Attribute, list[str]]]:
        """Yield each whole chain such as `a.b.c`, with its parts."""
        attributes = [node for node in ast.walk(self.tree) if isinstance(node, ast.Attribute)]
        inner = {attribute.value for attribute in attributes}
        for attribute in attributes:
            if attribute not in inner and (spelled := dotted(attribute)):
                yield attribute, spelled.split(".")

    def variables(self) -> set[str]:
        """Name what the module assigns to, in any scope: variables, parameters and `a.b.c`."""
        names = set()
        for node in ast.walk(self.tree):
            match node:
                case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                    names.add(dotted(node))
                case ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                    names.add(name)
        return names

    def edited(self) -> str:
        """Return its text with the edits, unless they would leave it unparsable."""
        content = self._content
        for (start, end), text in sorted(self._edits.items(), reverse=True):
            new = re.sub(r"\r?\n", self._newline, text).encode(errors="surrogateescape")
            content = content[:start] + new + content[end:]
        edited = content.decode(errors="surrogateescape")
        if self._edits and not parse_python(edited):
            return self._content.decode(errors="surrogateescape")
        return edited

    def _span(self, node: Located) -> tuple[int, int]:
        """Return the offsets in bytes at which a node starts and ends."""
        end = self._line_starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
        return self._line_starts[node.lineno - 1] + node.col_offset, end


def _bound_by(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Yield each name that an absolute import binds, with what it stands for."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            if not statement.level:
                yield alias.asname or alias.name, f"{statement.module}.{alias.name}"
        elif alias.asname:
            yield alias.asname, alias.name
        else:
            top = alias.name.partition(".")[0]
            yield top, top
