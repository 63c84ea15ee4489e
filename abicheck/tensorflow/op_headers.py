"""The headers that an op can see, and their digest."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from abicheck.tensorflow.files import INCLUDE, HostFiles

_API = {
    "framework": "op_kernel op common_shape_fns resource_mgr resource_var resource_op_kernel "
    "lookup_interface dataset function device variant_op_registry variant_tensor_data rendezvous "
    "collective session_state reader_base queue_interface stats_aggregator tensor_util",
    "common_runtime": "device step_stats_collector",
    "graph": "graph",
    "kernels": "lookup_util tensor_list",
    "lib/io": "inputbuffer buffered_inputstream random_inputstream",
    "platform": "env threadpool",
    "public": "session",
    "util": "work_sharder guarded_philox_random bcast sparse/sparse_tensor",
}
ROOTS = [f"tensorflow/core/{d}/{name}.h" for d, names in _API.items() for name in names.split()]
_INCLUDES = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\s]+)', re.MULTILINE)
_DIRECTIVES = re.compile(rb'^[ \t]*#[ \t]*(?:(if|endif)|include[ \t]*"([^"\s]+))', re.MULTILINE)
_VERSION = re.compile(r"tensorflow/core/public/(release_)?version\.h")


def read_closure(files: HostFiles, folders: Sequence[str] = ()) -> dict[str, bytes]:
    """Read the roots, and all that they include under any condition, by their path from `INCLUDE`.

    Headers are also looked for in `folders`.
    """
    found: dict[str, bytes] = {}
    pending, seen = list(ROOTS), set(ROOTS)
    while pending:
        path = pending.pop()
        if (text := files.read(INCLUDE + path)) is not None:
            found[path] = text
            for name in (match.decode("latin-1") for match in _INCLUDES.findall(text)):
                new = _places(name, path, folders) - seen
                seen |= new
                pending += new
    return found


def external_folders(files: HostFiles, closure: Mapping[str, bytes]) -> list[str]:
    """Find the folders below `include/external` without which the roots do not compile.

    TensorFlow's own flags leave them out, and their names change with its build system.
    """
    lacking, pending, seen = set(), [root for root in ROOTS if root in closure], set(ROOTS)
    while pending:
        for name in _always_included(closure[path := pending.pop()]):
            if not (found := _places(name, path, ()) & closure.keys()):
                lacking.add(name)
            pending += found - seen
            seen |= found
    folders = set()
    external = files.below(f"{INCLUDE}external") if lacking else []
    for name in lacking:
        homes = [path.removesuffix(f"/{name}") for path in external if path.endswith(f"/{name}")]
        folders.update(sorted(homes, key=lambda home: (len(home), home))[:1])
    return sorted(folder.removeprefix(INCLUDE) for folder in folders)


def _places(name: str, includer: str, folders: Sequence[str]) -> set[str]:
    starts = ("", posixpath.dirname(includer), *folders)
    paths = (posixpath.normpath(posixpath.join(start, name)) for start in starts)
    return {path for path in paths if not path.startswith(("/", "../"))}


def _always_included(header: bytes) -> Iterator[str]:
    """Yield the names in quotes that are under no condition but the include guard."""
    depth = 0
    for directive, name in _DIRECTIVES.findall(header):
        depth += directive.startswith(b"if") - (directive == b"endif")
        if name and depth <= 1:
            yield name.decode("latin-1")


def digest_of(closure: Mapping[str, bytes]) -> str:
    """Patch releases that differ only in their number share one."""
    digest = hashlib.sha256()
    for path in sorted(path for path in closure if not _VERSION.fullmatch(path)):
        digest.update(b"%s %d\n%s" % (path.encode(), len(closure[path]), closure[path]))
    return digest.hexdigest()[:32]
