"""What sources written for an earlier TensorFlow expect, and this one's headers no longer have."""

import re
from pathlib import Path

from abicheck.tensorflow.host import Host

# The old path, then the places where it may be now
_MOVED = {
    "third_party/eigen3/Eigen": ["Eigen"],
    "third_party/eigen3/unsupported": ["unsupported"],
    "tensorflow/compiler/xla": ["xla"],
    "tensorflow/stream_executor": [
        "xla/stream_executor",
        "tensorflow/compiler/xla/stream_executor",
    ],
    "tensorflow/tsl": ["tsl"],
    "tensorflow/core/kernels/bounds_check.h": ["tensorflow/core/framework/bounds_check.h"],
    **{
        f"tensorflow/core/util/cuda_{name}.h": [f"tensorflow/core/util/gpu_{name}.h"]
        for name in ("kernel_helper", "launch_config", "device_functions")
    },
}
# Where TensorFlow's own build, and so its headers and their users, have CUDA's
_CUDA = {
    "third_party/gpus/cuda/include": "include",
    "cuda/include": "include",
    "third_party/cub": "include/cub",
    "gpu/cub": "include/cub",
}
# Build scripts insist on these, though nothing includes their headers any more.
EXPECTED_FOLDERS = ("external/nsync/public", "../../external/nsync/public")
_FIRST_WITHOUT_MACROS = 20


def link_moved_headers(folder: Path, include: Path, cuda_home: Path | None) -> None:
    """Fill a folder that is searched after all the others."""
    links = {old: cuda_home / new for old, new in _CUDA.items()} if cuda_home else {}
    for old, places in _MOVED.items():
        if found := [include / place for place in places if (include / place).exists()]:
            links[old] = found[0]
    for old, new in links.items():
        (folder / old).parent.mkdir(parents=True, exist_ok=True)
        (folder / old).symlink_to(new)


def version_flags(host: Host, include: Path) -> list[str]:
    """Define the version macros, or `#if TF_MINOR_VERSION >= 10` takes its oldest branch."""
    if not host.is_at_least(_FIRST_WITHOUT_MACROS):
        return []
    numbers = zip(
        ("MAJOR", "MINOR", "PATCH"), re.findall(r"\d+", f"{host.version}.0"), strict=False
    )
    flags = [f"-DTF_{part}_VERSION={number}" for part, number in numbers]
    string = include / "tensorflow/core/public/release_version.h"
    return [*flags, '-DTF_VERSION_SUFFIX=""', "-include", str(string)]
