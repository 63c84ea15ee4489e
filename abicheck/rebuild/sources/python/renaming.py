"""Brings a module's imports, and the names that it reaches through them, to where they are now."""

import ast
import re
from collections import defaultdict
from collections.abc import Mapping

from abicheck.rebuild.sources.python.module import Module

BUILTINS = "builtins."  # starts a new name that needs no import


def renamed(dotted: str, moves: Mapping[str, str]) -> tuple[str, str]:
    """Return the new spelling of a name's longest start that has moved, and the rest of it."""
    parts = dotted.split(".")
    for length in range(len(parts), 0, -1):
        if new := moves.get(".".join(parts[:length])):
            return new, "".join(f".{part}" for part in parts[length:])
    return dotted, ""


def with_renames(text: str, moves: Mapping[str, str]) -> str:
    """Return a module's text with its imports and dotted names changed as `moves` says."""
    module = Module(text)
    added = _rename_attributes(module, moves, set(re.findall(r"(?<![\w.])\w+", text)))
    for statement in ast.walk(module.tree):
        if isinstance(statement, ast.Import):
            new = _plain_import(statement, moves)
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            new = _from_import(statement, module.source_of(statement), moves)
        else:
            continue
        if new or statement in added:
            lines = [*(new or [module.source_of(statement)]), *added.get(statement, ())]
            module.replace(statement, module.separator_after(statement).join(lines))
    return module.edited()


def _rename_attributes(
    module: Module, moves: Mapping[str, str], taken: set[str]
) -> dict[ast.stmt, dict[str, None]]:
    """Rewrite names such as `ops.IndexedSlices`. Return the imports to add after each import."""
    aliases, variables = module.aliases(), module.variables()
    added = defaultdict[ast.stmt, dict[str, None]](dict)
    for node, (local, *attributes) in module.dotted_names():
        # A module that sets `np.float` itself means what it has set.
        if local not in aliases or f"{local}.{attributes[0]}" in variables:
            continue
        meant, imports = aliases[local]
        start, rest = renamed(".".join([meant, *attributes]), moves)
        now = "".join(renamed(meant, moves))  # what `local` is once its import is rewritten
        if start + rest == ".".join([now, *attributes]):
            continue
        new_import = ""
        if start.startswith(BUILTINS):
            if start.removeprefix(BUILTINS) in variables:
                new_import = "import builtins"
            else:
                start = start.removeprefix(BUILTINS)
        elif start.startswith(f"{now}."):
            start = local + start.removeprefix(now)
        else:
            package, home, name = start.rsplit(".", 2)
            alias = f"{home}_lib" if home in taken else home
            new_import, start = _import_line(package, [(home, alias)]), f"{alias}.{name}"
        module.replace(node, start + rest)
        if new_import:
            for statement in imports:
                added[statement][new_import] = None
    return added


def _plain_import(statement: ast.Import, moves: Mapping[str, str]) -> list[str]:
    """Return the statements that replace `import a.b`, or none if it stays."""
    pairs = [(alias, "".join(renamed(alias.name, moves))) for alias in statement.names]
    if all(alias.name == new for alias, new in pairs):
        return []
    lines = []
    for alias, new in pairs:
        old_top, new_top = alias.name.partition(".")[0], new.partition(".")[0]
        if alias.asname:
            lines.append(f"import {new} as {alias.asname}")
        elif old_top == new_top:
            lines.append(f"import {new}")
        else:  # the module's code goes on using the old name
            lines.append(f"import {new_top} as {old_top}")
            if new != new_top:
                lines.append(f"import {new}")
    return lines


def _from_import(statement: ast.ImportFrom, source: str, moves: Mapping[str, str]) -> list[str]:
    """Return the statements that replace `from a import b`, or none if it stays."""
    by_module: dict[str, list[tuple[str, str]]] = defaultdict(list)
    is_only_moved = True
    for alias in statement.names:
        new = "".join(renamed(f"{statement.module}.{alias.name}", moves))
        home, _, name = new.rpartition(".")
        by_module[home].append((name, alias.asname or alias.name))
        is_only_moved &= name == alias.name
    if len(by_module) > 1 or not is_only_moved:
        return [_import_line(home, names) for home, names in by_module.items()]
    [home] = by_module
    if home == statement.module:
        return []
    # This keeps its layout and its comments.
    return [source.replace(str(statement.module), home, 1)]


def _import_line(home: str, names: list[tuple[str, str]]) -> str:
    """Return `from home import ...` for pairs of a name and its alias."""
    listed = []
    for name, alias in names:
        if name == alias:
            listed.append(name)
        else:
            listed.append(f"{name} as {alias}")
    return f"from {home} import {', '.join(listed)}"
