"""The headers that an op can see, and their digest."""

import hashlib
import posixpath
import re
from collections.abc import Mapping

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
_VERSION = re.compile(r"tensorflow/core/public/(release_)?version\.h")


def read_closure(files: HostFiles) -> dict[str, bytes]:
    """The roots, and all that they include under any condition, by their path from `INCLUDE`."""
    found: dict[str, bytes] = {}
    pending, seen = list(ROOTS), set(ROOTS)
    while pending:
        path = pending.pop()
        if (text := files.read(INCLUDE + path)) is not None:
            found[path] = text
            for name in (match.decode("latin-1") for match in _INCLUDES.findall(text)):
                beside = posixpath.join(posixpath.dirname(path), name)
                new = {posixpath.normpath(each) for each in (name, beside)} - seen
                seen |= new
                pending += (each for each in new if not each.startswith(("/", "../")))
    return found


def digest_of(closure: Mapping[str, bytes]) -> str:
    """Patch releases that differ only in their number share one."""
    digest = hashlib.sha256()
    for path in sorted(path for path in closure if not _VERSION.fullmatch(path)):
        digest.update(b"%s %d\n%s" % (path.encode(), len(closure[path]), closure[path]))
    return digest.hexdigest()[:32]
