"""Completes the `packages` of a setup.py that was only ever installed as editable."""

import ast
import re
from collections.abc import Collection, Mapping

from abicheck.rebuild.sources.file_kinds import is_code_of_package
from abicheck.rebuild.sources.python.module import Module

_LISTS_MODULES = {"packages", "package_dir", "py_modules", None}  # None is for **options
SETTINGS_OF_SETUP = ("setup.cfg", "pyproject.toml")
_SETS_MODULES = re.compile(r"(?m)^\s*(packages|package.dir|py.modules)\s*=|\.packages\.find\]")


def with_subpackages(setup_script: str, files: Mapping[str, str]) -> str:
    """Return a setup.py with its list of packages completed, given the project's files."""
    module, present = Module(setup_script), _packages_among(files)
    # What setup.py does not spell out can be guessed only for the usual layout.
    is_set_elsewhere = any(_SETS_MODULES.search(files.get(name, "")) for name in SETTINGS_OF_SETUP)
    guessed = []
    if not (is_set_elsewhere or "package_dir" in setup_script):
        guessed = [package for package in present if package.partition(".")[0] in present]
    for node in ast.walk(module.tree):
        match node:
            case ast.keyword("packages", ast.List() as listed) | ast.Assign(
                [ast.Name("packages" | "PACKAGES")], ast.List() as listed
            ):
                _complete(module, listed, _names_in(listed, guessed), present)
            case ast.Call(ast.Name("setup") | ast.Attribute(attr="setup")):
                _list_packages_with_extensions(module, node, guessed)
    return module.edited()


def _packages_among(paths: Collection[str]) -> list[str]:
    """Return the dotted names of the packages that these modules are in, less tests."""
    packages = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if folder and name == "__init__.py" and is_code_of_package(path):
            packages.append(folder.replace("/", "."))
    return sorted(packages)


def _names_in(listed: ast.List, guessed: list[str]) -> list[object]:
    """Return the names in a list of packages, or none if they cannot be told.

    A lone name that is computed can only be that of the project's one top package.
    """
    names: list[object] = [item.value for item in listed.elts if isinstance(item, ast.Constant)]
    if len(names) == len(listed.elts):
        return names
    tops: list[object] = [package for package in guessed if "." not in package]
    is_lone_name = len(listed.elts) == 1 and not isinstance(listed.elts[0], ast.Starred)
    return tops if is_lone_name and len(tops) == 1 else []


def _complete(module: Module, listed: ast.List, names: list[object], present: list[str]) -> None:
    """Add to a list of packages those that lie below one of its `names`."""
    added = ""
    for package in present:
        if package.partition(".")[0] in names and package not in names:
            added += f'"{package}", '
    if added:
        module.replace(listed, module.source_of(listed).replace("[", f"[{added}", 1))


def _list_packages_with_extensions(module: Module, call: ast.Call, present: list[str]) -> None:
    """Give `packages` to a call that lists only extensions, since setuptools then finds none."""
    values = {keyword.arg: keyword.value for keyword in call.keywords}
    if present and "ext_modules" in values and not _LISTS_MODULES & values.keys():
        extensions = values["ext_modules"]
        module.replace(extensions, f"{module.source_of(extensions)}, packages={present}")
