"""Write abicheck/data/layouts.bin from the headers in TensorFlow's published x86-64 wheels.

With no arguments it takes every release of tensorflow-cpu from 2.2, whose headers are those of the
other flavors too: about 15 GB of downloads. Arguments name the wheels to use instead.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

from packaging.version import Version

from abicheck.abi import names
from abicheck.compilers.compiler import Compiler
from abicheck.compilers.conda import Conda
from abicheck.inputs.listing import listing
from abicheck.layout.model import TABLE, ComputedLayouts, LayoutTable
from abicheck.layout.of_host import compute_for
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.locate import locate
from abicheck.util.table_file import pack

COMPILER = Compiler("manylinux2014")


def published() -> list[str]:
    versions = listing("tensorflow-cpu").versions("x86_64")
    return [f"tensorflow-cpu=={version}" for version in versions if version >= Version("2.2")]


def identify(text: str) -> tuple[Version, str, str]:
    host = Host(locate(text, "x86_64"))
    return Version(host.version), host.header_digest, text


def compute(text: str) -> ComputedLayouts:
    return compute_for(Host(locate(text, "x86_64")), COMPILER)


def main() -> None:
    COMPILER.provision(Conda(announce=print))
    with ProcessPoolExecutor() as pool:
        releases = sorted(pool.map(identify, sys.argv[1:] or published()))
        distinct = {digest: text for _, digest, text in releases}
        computed = dict(zip(distinct, pool.map(compute, distinct.values()), strict=True))
    newest = {names.minor_of(str(version)): digest for version, digest, _ in releases}
    TABLE.write_bytes(pack(*LayoutTable.contents(computed, newest), level=9))
    size = TABLE.stat().st_size / 1e6
    print(f"{len(releases)} releases, {len(computed)} sets of headers, {size:.1f} MB")


if __name__ == "__main__":
    main()
