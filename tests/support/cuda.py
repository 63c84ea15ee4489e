"""A kernel to compile, and NVIDIA's own view of the result."""

import re
import subprocess

from tests.support import downloads

SMALL_KERNEL = (
    "__global__ void Zero(float* x) { *x = 0; }\nvoid Launch(float* x) { Zero<<<1, 1>>>(x); }"
)


def gpu_code(library):
    """What NVIDIA's own tool finds in it."""
    tool = downloads.tool("cuda-cuobjdump=12.4") / "cuobjdump"
    listing = subprocess.run([tool, library], capture_output=True, text=True).stdout
    found = re.findall(r"Fatbin (elf|ptx) code:\s+=+\s+arch = (\w+)", listing)
    return {f"{target}.{kind.replace('elf', 'cubin')}" for kind, target in found}
