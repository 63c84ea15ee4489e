"""Reads which ops a SavedModel uses, without TensorFlow."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.message import DecodeError

from abicheck import limits
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.protobuf_wire import without_large_unknown_fields
from abicheck.util.files import open_regular

# The few fields of TensorFlow's messages that matter: each name, with its number and its type
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "SavedModel": {"meta_graphs": (2, "MetaGraph[]")},
    "MetaGraph": {"meta_info_def": (1, "MetaInfo"), "graph_def": (2, "Graph")},
    "MetaInfo": {"tensorflow_version": (5, "")},
    "Graph": {"node": (1, "Node[]"), "library": (2, "Library")},
    "Node": {"op": (2, "")},
    "Library": {"function": (1, "Function[]")},
    "Function": {"signature": (1, "Signature"), "node_def": (3, "Node[]")},
    "Signature": {"name": (1, "")},
}
_FILES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
_LONG_LINE_BYTES = 1 << 16
_EXPORT = "Export it first, with model.export(FOLDER)"
_OTHER_FORMATS = {
    b"PK\3\4": f"it is a zip file, as Keras's own format is, and has no graph. {_EXPORT}",
    b"\x89HDF": f"it is Keras's HDF5 format, which has no graph. {_EXPORT}",
    b"(?s)....TFL3": "it is a TensorFlow Lite model. Give the SavedModel that it came from",
    b"version https://git-lfs": "it is a pointer of Git LFS. Run `git lfs pull`",
}


@dataclass(frozen=True)
class SavedModel:
    ops: frozenset[str]
    saved_by: str  # a version of TensorFlow, or ""


def model_folders(path: Path) -> list[Path]:
    """Return a model, or each version of it in a folder that is laid out for TensorFlow Serving."""
    versions = [x for x in path.glob("*") if x.name.isdecimal() and x.is_dir()]
    is_served = not _file_in(path) and any(map(_file_in, versions))
    return [path] if not is_served else sorted(versions, key=lambda x: int(x.name))


def read_saved_model(path: Path) -> SavedModel:
    """`path` is its folder, or its saved_model.pb. Every graph and every function counts."""
    try:
        graphs = _parsed(_file(path)).meta_graphs
    except OSError as error:
        raise AbicheckError(f"{path}: {reason(error)}") from error
    except (DecodeError, text_format.ParseError, RecursionError, UnicodeDecodeError) as error:
        raise AbicheckError(f"{path}: damaged, cut short or not a SavedModel") from error
    ops = set()
    for graph in (each.graph_def for each in graphs):
        functions = graph.library.function
        bodies = [graph.node, *(function.node_def for function in functions)]
        # A node may call a function by its name.
        ops |= {node.op for body in bodies for node in body} - {f.signature.name for f in functions}
    if not ops or b"" in ops:
        raise AbicheckError(f"{path}: it holds no graph, so it is damaged or not a SavedModel")
    saved_by = graphs[0].meta_info_def.tensorflow_version.decode(errors="replace")
    return SavedModel(frozenset(op.decode(errors="replace") for op in ops), saved_by)


def _file_in(folder: Path) -> Path | None:
    return next((folder / name for name in _FILES if os.path.isfile(folder / name)), None)


def _file(path: Path) -> Path:
    if path.is_file():
        return path
    if found := _file_in(path):
        return found
    if not path.exists():
        raise AbicheckError(f"{path}: no such file or folder")
    is_keras = os.path.exists(path / "config.json") or any(path.glob("*.keras"))
    raise AbicheckError(f"{path}: it has no {_FILES[0]}" + f". It is Keras's. {_EXPORT}" * is_keras)


def _parsed(file: Path) -> Any:
    with open_regular(file) as stream:
        _require_readable_format(file, stream.read(32))
        stream.seek(0)
        model = _message_class()()
        if file.suffix == ".pbtxt":
            return text_format.Parse("".join(_text_lines(stream)), model, allow_unknown_field=True)
        size = file.stat().st_size
        model.ParseFromString(without_large_unknown_fields(stream, size, model.DESCRIPTOR))
        return model


def _require_readable_format(file: Path, head: bytes) -> None:
    for sign, why in _OTHER_FORMATS.items():
        if re.match(sign, head):
            raise AbicheckError(f"{file}: {why}")
    if file.suffix == ".cpb" or file.stat().st_size > limits.SAVED_MODEL_BYTES:
        raise AbicheckError(
            f"{file}: abicheck reads no graph that is larger than protobuf's limit of 2 GB, or "
            "that was saved in chunks. Keep large constants in variables"
        )


def _text_lines(stream: BinaryIO) -> Iterator[str]:
    """Yield the lines of a graph in the text format, less those that hold a large constant."""
    while line := stream.readline(_LONG_LINE_BYTES):
        is_long = len(line) == _LONG_LINE_BYTES and not line.endswith(b"\n")
        if is_long and line.lstrip().startswith(b"tensor_content:"):
            while line and not line.endswith(b"\n"):
                line = stream.readline(_LONG_LINE_BYTES)
            continue
        if is_long:
            line += stream.readline()
        yield line.decode("utf-8-sig")


@cache
def _message_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="abicheck.proto", package="abicheck", syntax="proto3"
    )
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            message.field.add(
                name=field_name,
                number=number,
                label=field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL,
                type=field.TYPE_MESSAGE if kind else field.TYPE_BYTES,
                type_name=f".abicheck.{kind.removesuffix('[]')}" if kind else None,
            )
    return message_factory.GetMessages([file])["abicheck.SavedModel"]
