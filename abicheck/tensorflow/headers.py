"""What TensorFlow's headers and generated Python files say."""

import re
from typing import Any, NamedTuple

from abicheck.tensorflow.files import BUILD_INFO, INCLUDE, RAW_OPS, HostFiles

_LOCATED_MACRO = re.compile(
    rb"(?:CHECK|LOG|OP_REQUIRES|RETURN_IF_ERROR|ASSIGN_OR_RETURN|assert)\w*\s*\([^;]{0,2000}"
)
_KERNEL_FOLDERS = ("tensorflow/core/framework", "tensorflow/core/kernels")
_DERIVED_CLASS = re.compile(rb"\b(?:class|struct)\s+(\w+)[^;{()]{0,300}:\s*public\b")
_CALLED = re.compile(rb"(?:->|\.)([a-z_]+)\(")
_CUDA = "third_party/gpus/cuda/cuda_config.h"
_SETUP = "tensorflow/tools/pip_package/setup.py"
_REFCOUNT = (
    "xla/tsl/platform",
    "tsl/platform",
    "tensorflow/core/platform",
    "tensorflow/core/lib/core",
)


class HeaderFacts(NamedTuple):
    version: str
    is_global: bool
    settings: dict[str, Any]  # the fields of `BuildProfile` that only these files tell


def read_facts(files: HostFiles) -> HeaderFacts:
    def header(path: str) -> bytes:
        return files.read(INCLUDE + path) or b""

    accelerator, cuda, architectures = _gpu_facts(files.read(BUILD_INFO) or b"", header(_CUDA))
    allocators = (f"{top}/framework/allocator.h" for top in ("xla/tsl", "tsl", "tensorflow/core"))
    alignment = re.search(rb"kAllocatorAlignment = (\d{1,9})\b", b"".join(map(header, allocators)))
    refcount = b"".join(header(f"{folder}/refcount.h") for folder in _REFCOUNT)
    type_index = header("tensorflow/core/framework/type_index.h")
    release = b"".join(header(f"tensorflow/core/public/{n}version.h") for n in ("release_", ""))
    numbers = re.findall(rb"#define TF_(?:MAJOR|MINOR|PATCH)_VERSION (\d{1,4})", release)[:3]
    packaged = re.search(rb"_VERSION = '([\w.-]{1,99})'", files.read(_SETUP) or b"")
    settings = {
        "accelerator": accelerator,
        "cuda_version": cuda,
        "gpu_architectures": ",".join(architectures),
        "alignment": int(alignment[1]) if alignment else 64,
        # Only debug builds zero the count there, so TensorFlow's own code trips a debug library.
        "needs_ndebug": b"DCHECK((ref_.store(0), true))" in refcount if refcount else None,
        "types_by_address": b"Hash64(" not in type_index if type_index else None,
    }
    version = packaged[1] if packaged else b".".join(numbers)
    return HeaderFacts(version.decode(), files.is_global, settings)


def _gpu_facts(build_info: bytes, cuda_config: bytes) -> tuple[str | None, str, list[str]]:
    """Return the accelerator, CUDA's version and the GPU architectures.

    From 2.22 only the header has the last two. It does not mark PTX, which builds keep of the last.
    """
    info, config = (text.decode("latin-1") for text in (build_info, cuda_config))
    version = re.search(r'(?:cuda_version\W+|TF_CUDA_VERSION ")(\d{1,3}\.\d{1,3})', info + config)
    stated = re.findall(r"is_(cuda|rocm)_build\W+True", info)
    is_known = bool(config) or "is_cuda_build" in info
    if stated != ["cuda"] and ("is_cuda_build" in info or not version):
        return stated[0] if stated else "" if is_known else None, "", []
    listed = re.search(r"TF_CUDA_COMPUTE_CAPABILITIES(.*)", config)
    numbers = re.findall(r"\b\d{2,4}\b", listed[1]) if listed else []
    architectures = re.findall(r"'((?:sm|compute)_\d{1,4}a?)'", info) or [
        f"{'compute' if number == numbers[-1] else 'sm'}_{number}" for number in numbers
    ]
    return "cuda", version[1] if version else "", architectures


def read_raw_ops(files: HostFiles) -> list[str]:
    """List the ops of `tf.raw_ops`. A fifth of the ops have no wrapper, and are not there."""
    listing = (files.read(RAW_OPS) or b"").decode(errors="replace")
    return re.findall(r"^from \S+ import ([A-Z]\w*)", listing, re.MULTILINE)


def check_lines(header: bytes) -> frozenset[int]:
    """The lines that a CHECK or its like spans. Compilers differ on which one they report."""
    lines: set[int] = set()
    line, position = 1, 0
    for statement in _LOCATED_MACRO.finditer(header):
        line += header.count(b"\n", position, statement.start())
        position = statement.start()
        lines.update(range(line, line + statement[0].count(b"\n") + 1))
    return frozenset(lines)


def read_kernel_classes(files: HostFiles) -> dict[str, set[str]]:
    """The classes that the headers declare with a base, each with the words of the methods that
    its header calls: forward_input_or_allocate_output gives "forward" and "allocate" alike."""
    found: dict[str, set[str]] = {}
    for folder in _KERNEL_FOLDERS:
        for path in files.below(INCLUDE + folder):
            text = b"" if path.endswith(".pb.h") else files.read(path) or b""
            if b"Compute" in text:
                verbs = set(b"_".join(_CALLED.findall(text)).decode().split("_"))
                for name in _DERIVED_CLASS.findall(text):
                    found.setdefault(name.decode(), set()).update(verbs)
    return found
