"""Mends a search of a loaded library's `OP_LIST`, which only TensorFlow 1 gave it."""

import ast

from abicheck.rebuild.sources.python.module import Module


def without_op_list(text: str) -> str:
    """Return a module in which a loop over a library's ops, for their names, goes over `dir()`.

    A loaded library has each op as an attribute, under the op's own name.
    """
    module = Module(text)
    for loop in ast.walk(module.tree):
        match loop:
            case ast.For(ast.Name(op), ast.Attribute(ast.Attribute(library, "OP_LIST"), "op")):
                uses = _uses_of_name(loop, op)
                if uses is None:
                    continue
                module.replace(loop.iter, f"dir({module.source_of(library)})")
                for use in uses:
                    module.replace(use, op)
    return module.edited()


def _uses_of_name(loop: ast.For, variable: str) -> list[ast.Attribute] | None:
    """List each `variable.name` in a loop, or return None if it reads the variable otherwise."""
    uses, reads = [], 0
    for node in ast.walk(loop):
        match node:
            case ast.Attribute(ast.Name(name), "name") if name == variable:
                uses.append(node)
            case ast.Name(name, ast.Load()) if name == variable:
                reads += 1
    return uses if len(uses) == reads else None
