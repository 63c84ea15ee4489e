"""The headers that a project's sources include."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from abicheck.rebuild.sources.file_kinds import is_code_of_library
from abicheck.rebuild.sources.tree import Rewrites, SourceTree

_DIRECTIVE = re.compile(
    r'(?m)^\ufeff?(?P<line>[ \t]*#\s*(?:include\s*(?P<bracket>["<])(?P<header>[^">\n]+)'
    r"|(?P<condition>if|endif)(?:ndef\s+(?P<macro>\w+))?))"
)


class Include(NamedTuple):
    """One #include line."""

    header: str
    has_quotes: bool  # and not angle brackets
    is_conditional: bool
    start: int  # of its line


def includes_in(source: str) -> Iterator[Include]:
    """Yield a source's #include lines in order."""
    conditions: list[bool] = []
    for found in _DIRECTIVE.finditer(source):
        if found["condition"] == "if":
            is_include_guard = found["macro"] and f"define {found['macro']}" in source
            conditions.append(not is_include_guard)
        elif found["condition"]:
            del conditions[-1:]
        else:
            has_quotes = found["bracket"] == '"'
            yield Include(found["header"], has_quotes, any(conditions), found.start("line"))


def included_by(tree: SourceTree, rewrites: Rewrites) -> Iterator[str]:
    """Yield the headers from outside a project that its sources include under no condition."""
    own = {path.name for path in tree.entries}
    for file, text in tree.texts(is_code_of_library):
        for include in includes_in(rewrites.get(file, text)):
            if not include.is_conditional and include.header.rpartition("/")[2] not in own:
                yield include.header
