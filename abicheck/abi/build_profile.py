"""How a TensorFlow was compiled, read from its binaries rather than from its version number."""

from collections import Counter
from dataclasses import dataclass

from abicheck.abi import names
from abicheck.binary.model import Binary
from abicheck.platforms.manylinux import newest_versions


@dataclass(frozen=True)
class BuildProfile:
    machine: str
    cxx11_abi: bool
    cxx_standard: int
    libcxx: bool
    abseil: str
    compiler: str
    clang18_mangling: bool
    has_debug_checks: bool
    needs: list[str]  # the newest symbol version of each family, such as GLIBCXX_3.4.19
    oldest_macos: list[int]


DEBUG_CHECK = b"ref_.load() == 0"  # the text of a DCHECK in RefCounted's destructor


def read_traits(framework: Binary, libraries: list[Binary]) -> BuildProfile:
    # Old-ABI releases export __cxx11 symbols too, but none of them in TensorFlow's namespace.
    own = [
        name.decode(errors="replace")
        for name, _ in framework.symbols.each_export()
        if name.startswith((b"_ZN10tensorflow", b"_ZNK10tensorflow"))
    ]
    op_api = " ".join(name for name in own if "OpKernel" in name or "OpDefBuilder" in name)
    namespaces = Counter(filter(None, map(names.abseil_namespace, own)))
    compiler = "".join(framework.compilers[:1])
    return BuildProfile(
        machine=str(framework.architecture),
        cxx11_abi=names.has_new_strings(op_api),
        cxx_standard=17 if "17basic_string_view" in op_api else 14,
        libcxx=names.has_libcxx(op_api),
        abseil=max(namespaces, key=namespaces.__getitem__, default=""),
        compiler=compiler,
        clang18_mangling=framework.symbols.mentions(names.CLANG18_MANGLING),
        has_debug_checks=framework.has_constant(DEBUG_CHECK),
        needs=newest_versions(
            n.version for binary in libraries for n in binary.symbols.version_needs
        ),
        oldest_macos=list(max(binary.requirements.oldest_macos for binary in libraries)),
    )
