"""Mends what an old setup.py gives to setuptools, and today's setuptools refuses."""

import ast
import re

from abicheck.rebuild.sources.python.module import Module
from abicheck.tensorflow.declared_range import without_ordered_wildcards

_REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*\s*(\s*,?\s*[<>=!~]=?\s*\d[\w.*]*)+")
_MISSING_COMMA = re.compile(r"(?<=[\d*])\s*(?=[<>!~=]=?\s*\d)")


def with_accepted_options(setup_script: str) -> str:
    """Return a setup.py with `use_2to3` turned off, and its malformed requirements corrected."""
    module = Module(setup_script)
    for node in ast.walk(module.tree):
        match node:
            case ast.keyword("use_2to3", value) | ast.Assign(
                [ast.Subscript(slice=ast.Constant("use_2to3"))], value
            ):
                module.replace(value, "False")
            case ast.Constant(str(text)) if _REQUIREMENT.fullmatch(text):
                if (corrected := _corrected(text)) != text:
                    module.replace(node, repr(corrected))
    return module.edited()


def _corrected(requirement: str) -> str:
    """Return a requirement with commas between its clauses, and none such as `>=2.*`."""
    name, operator, clauses = re.split(r"([<>=!~])", requirement, maxsplit=1)
    return without_ordered_wildcards(name + operator + _MISSING_COMMA.sub(",", clauses))
