"""Parses someone else's Python, which may be old or broken."""

import ast
import warnings
from collections.abc import Iterable, Iterator


def parse_python(source: str | bytes) -> ast.Module | None:
    """Return the syntax tree of a module, or None if this Python cannot parse it."""
    if isinstance(source, str):
        # One "?" for each byte that was not UTF-8 keeps the offsets true.
        source = source.removeprefix("\ufeff").encode(errors="replace").decode()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of escapes that Python no longer likes
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # two are from deep nesting
        return None


def imported_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the dotted name of all that the absolute imports among some nodes ask for."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                yield f"{node.module}.{alias.name}"


def imported_at_top(source: str) -> Iterator[str]:
    """Yield the dotted names that a module imports under no condition."""
    tree = parse_python(source)
    return imported_names(tree.body if tree else ())
