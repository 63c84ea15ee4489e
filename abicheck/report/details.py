"""The text of `inspect`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from abicheck.report.safe import plain
from abicheck.report.text import columns

_SIDE_BY_SIDE = ("machine", "compiler", "cxx11_abi", "cxx_standard", "abseil", "needs", "baseline")
_GPU = ("gpu_architectures", "ptx", "cuda")
_LABELS = {
    "gpu_architectures": "GPU architectures",
    "ptx": "PTX",
    "cuda": "CUDA",
    "cxx11_abi": "CXX11 ABI",
    "cxx_standard": "C++ standard",
    "api": "TensorFlow API",
}


def render_tensorflow(host: Mapping[str, Any]) -> str:
    title = click.style(plain(f"{host['distribution']} {host['version']}"), bold=True)
    return "\n".join([title, *_listed(host, skip=("distribution", "version"))]) + "\n"


def render_artifact(artifact: Mapping[str, Any], host: Mapping[str, Any] | None) -> str:
    built_for = artifact["built_for"]
    lines = [click.style(plain(artifact["artifact"]), bold=True)]
    overview = {**artifact, "built_for": built_for["releases"] or None}
    lines += _listed(overview, skip=("artifact", "libraries"))
    lines += [f"    by {plain(line)}" for line in built_for["evidence"]]
    for library in artifact["libraries"]:
        keys = _SIDE_BY_SIDE + _GPU * any(map(library.get, _GPU))
        rows = [[_label(key), _value(library.get(key))] for key in keys]
        if host:
            rows = [[*row, _value(host[key])] for row, key in zip(rows, keys, strict=True)]
            rows.insert(0, [" ", "this library", f"{host['distribution']} {host['version']}"])
        lines += ["", click.style(plain(library["path"]), bold=True), *columns(rows)]
        lines += _listed(library, skip=("path", *keys))
    return "\n".join(lines) + "\n"


def _listed(facts: Mapping[str, Any], skip: Sequence[str]) -> Iterator[str]:
    for key, value in facts.items():
        if key not in skip and value is not None and value != []:
            yield f"  {_label(key)}: {plain(_value(value))}"


def _label(key: str) -> str:
    return _LABELS.get(key, key.replace("_", " "))


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "-"
    return "-" if value is None else str(value)
