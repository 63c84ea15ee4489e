"""Lets a package's own check of TensorFlow's version admit the one that it is rebuilt for."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto

from abicheck.platforms.target import numbers
from abicheck.rebuild.sources.python.module import Module, dotted

_VERSION = re.compile(r"[12]\.\d+(\.\d+)?\.?")
_READS_VERSION = re.compile(r"\b(tf|tensorflow)\.(__version__|version\.VERSION|VERSION)\b")
_EXITS = re.compile(r"(sys\.)?exit")
_WARNS = re.compile(r"warnings\.warn|(\w+\.)+(warning|error)")
# Words in the name of a constant
_TENSORFLOW, _VERSIONS = {"tf", "tensorflow"}, {"version", "versions"}
_NEUTRAL = {"string", "str", "prefix", "full", "major", "minor"}
_OF_A_CEILING = {"max", "maximum", "upper", "below"}
_OF_A_FLOOR = {"min", "minimum", "minimal", "oldest", "lowest", "not"}
_OF_THE_RIGHT_ONE = {"build", "built", "compatible", "compile", "compiled", "exact", "expected",
                     "pinned", "required", "supported", "target", "tested"}  # fmt: skip
_LAST_PATCH = 99
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


class Bound(Enum):
    """How a check treats the version that it spells out."""

    EXACTLY = auto()
    BELOW = auto()
    UP_TO = auto()


Limit = tuple[ast.Constant, Bound]
# The operators of a test that must hold, and those of one that refuses
_ADMITTING = {
    ast.Lt: Bound.BELOW,
    ast.LtE: Bound.UP_TO,
    ast.Eq: Bound.EXACTLY,
    ast.In: Bound.EXACTLY,
}
_REFUSING = {
    ast.GtE: Bound.BELOW,
    ast.Gt: Bound.UP_TO,
    ast.NotEq: Bound.EXACTLY,
    ast.NotIn: Bound.EXACTLY,
}


def admitting(text: str, version: str) -> str:
    """Return a module's text with its checks of TensorFlow's version admitting `version`.

    Only the versions that a check spells out are changed, so that it goes on refusing others.
    """
    module = Module(text)
    for literal, bound in (*_constants(module.tree), *_guards(module.tree)):
        old = str(literal.value)
        if new := _raised(numbers(old), bound, numbers(version)[:3]):
            spelled = ".".join(map(str, new))
            if old.endswith("."):
                spelled += "."
            module.replace(literal, module.source_of(literal).replace(old, spelled))
    return module.edited()


def _raised(old: list[int], bound: Bound, wanted: list[int]) -> list[int] | None:
    """Return the version that makes a check admit the wanted one, or None if `old` does."""
    major, minor = wanted[:2]
    if bound is Bound.BELOW and old[:2] <= [major, minor]:
        return [major, minor + 1, 0][: len(old)]
    if bound is Bound.UP_TO and old < wanted:
        return [major, minor, _LAST_PATCH]
    if bound is Bound.EXACTLY and old < wanted[: len(old)]:
        return wanted[: len(old)]
    return None


def _constants(tree: ast.Module) -> Iterator[Limit]:
    """Yield the version in each constant such as `MAX_TF_VERSION = "2.16"`, with its bound."""
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                bound = _bound_named(name)
                if bound and value and (literal := _newest_version(value)):
                    yield literal, bound


def _bound_named(constant: str) -> Bound | None:
    """Tell by a constant's name how it limits TensorFlow, or return None if it may not."""
    words = set(re.findall("[a-z0-9]+", constant.lower()))
    if not (words & _TENSORFLOW and words & _VERSIONS) or words & _OF_A_FLOOR:
        return None
    if words & _OF_A_CEILING:
        return Bound.BELOW
    if words & _OF_THE_RIGHT_ONE or words <= _TENSORFLOW | _VERSIONS | _NEUTRAL:
        return Bound.EXACTLY
    return None


def _guards(tree: ast.Module) -> Iterator[Limit]:
    """Yield each version that a guard compares with, and its bound.

    A guard is an `assert` on the version, or an `if` that does nothing but refuse.
    """
    holders: set[str] = set()  # the variables that are made from the version
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and _is_version(node.value, holders=set()):
            holders |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert):
            yield from _limits(node.test, holders, must_hold=True)
        elif isinstance(node, ast.If) and _only_refuses(node):
            yield from _limits(node.test, holders, must_hold=False)


def _only_refuses(statement: ast.If) -> bool:
    """Whether an `if` has no `else`, and either ends the program or does nothing but warn."""
    *others, last = statement.body
    if statement.orelse:
        return False
    if isinstance(last, ast.Raise) or _EXITS.fullmatch(_callee(last)):
        return True
    return bool(_WARNS.fullmatch(_callee(last))) and all(map(_is_part_of_a_warning, others))


def _callee(statement: ast.stmt) -> str:
    """Return the dotted name that a statement calls, or "" if it is no mere call."""
    match statement:
        case ast.Expr(ast.Call(function)):
            return dotted(function)
    return ""


def _is_part_of_a_warning(statement: ast.stmt) -> bool:
    """Whether a statement only warns, prints, imports the means to, or makes a message."""
    match statement:
        case ast.Import([ast.alias("warnings" | "logging")]):
            return True
        case ast.Assign(value=ast.BinOp(left=text) | ast.Call(ast.Attribute(text)) | text):
            is_literal = isinstance(text, ast.Constant) and isinstance(text.value, str)
            return is_literal or isinstance(text, ast.JoinedStr)
    callee = _callee(statement)
    return callee == "print" or bool(_WARNS.fullmatch(callee))


def _limits(test: ast.expr, holders: set[str], must_hold: bool) -> Iterator[Limit]:
    """Yield each version with which a test keeps out newer releases, and its bound.

    `holders` are the variables with TensorFlow's version. `must_hold` is false if a true test
    refuses the release.
    """
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            yield from _limits(operand, holders, not must_hold)
        case ast.BoolOp(_, operands):
            for operand in operands:
                yield from _limits(operand, holders, must_hold)
        case ast.Call(ast.Attribute(subject, "startswith"), [prefix]):
            is_limit = must_hold and _is_version(subject, holders)
            if is_limit and (literal := _newest_version(prefix)):
                yield literal, Bound.EXACTLY
        case ast.Compare():
            yield from _limits_in_comparison(test, holders, must_hold)


def _limits_in_comparison(test: ast.Compare, holders: set[str], must_hold: bool) -> Iterator[Limit]:
    """Yield each version that a comparison caps or pins TensorFlow at, and its bound."""
    bounds = _ADMITTING if must_hold else _REFUSING
    lefts = [test.left, *test.comparators]
    for left, operator, right in zip(lefts, test.ops, test.comparators, strict=False):
        kind = type(operator)
        if _is_version(right, holders):
            left, right, kind = right, left, _MIRRORED.get(kind, kind)
        if kind in bounds and _is_version(left, holders) and (literal := _newest_version(right)):
            yield literal, bounds[kind]


def _is_version(expression: ast.expr, holders: set[str]) -> bool:
    """Whether an expression reads TensorFlow's version, or a variable among `holders`."""
    for name in map(dotted, ast.walk(expression)):
        if name in holders or _READS_VERSION.search(name):
            return True
    return False


def _newest_version(value: ast.expr) -> ast.Constant | None:
    """Return the string literal in an expression that spells the highest version, if any does."""
    versions = []
    for node in ast.walk(value):
        if not isinstance(node, ast.Constant):
            continue
        if isinstance(node.value, str) and _VERSION.fullmatch(node.value):
            versions.append(node)
    if not versions:
        return None
    versions.sort(key=lambda literal: numbers(str(literal.value)))
    return versions[-1]
