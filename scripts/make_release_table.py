"""Write abicheck/data/releases.bin from the published x86-64 wheels of TensorFlow.

With no arguments it takes the oldest and newest patch of every minor release from 2.2, in both
flavors: about 30 GB of downloads the first time. Arguments name the wheels to use instead.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator

from packaging.version import Version

from abicheck.abi import names
from abicheck.commands.matrix import ends_of_each_minor
from abicheck.db.releases import FLAVORS, TABLE, is_left_out
from abicheck.inputs.listing import listing
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.host_cache import HostCache
from abicheck.tensorflow.locate import locate
from abicheck.util.table_file import pack


def published() -> Iterator[str]:
    for flavor in FLAVORS:
        versions = [v for v in listing(flavor).versions("x86_64") if v >= Version("2.2")]
        yield from (f"{flavor}=={version}" for version in ends_of_each_minor(versions))


def symbol_sets(hosts: list[Host]) -> dict[str, tuple[int, int]]:
    """Each symbol's (builds that export it, builds where linking the framework reaches it).

    Only what was ever in the framework is kept, and the C API: the rest is ten times as large.
    """
    anywhere: dict[str, int] = defaultdict(int)
    reached: dict[str, int] = defaultdict(int)
    kept = set()
    for bit, host in enumerate(hosts):
        for library in Host(host.source).libraries:  # a fresh one, so that its blocks are freed
            is_framework = names.FRAMEWORK in library.name
            for symbol, _ in library.exports.starting_with(""):
                if symbol in anywhere or not is_left_out(symbol):
                    anywhere[symbol] |= 1 << bit
                    if is_framework or host.is_global:
                        reached[symbol] |= 1 << bit
                    if is_framework or names.is_c_symbol(symbol) or names.is_gpu_symbol(symbol):
                        kept.add(symbol)
    return {symbol: (anywhere[symbol], reached[symbol]) for symbol in kept}


def make_table(hosts: list[Host]) -> bytes:
    classes: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    lines: dict[str, int] = defaultdict(int)
    for bit, host in enumerate(hosts):
        for name, layout in host.framework.vtables.starting_with(""):
            if names.is_tf_type(name):
                classes[name][layout] |= 1 << bit
        for header, numbers in HostCache(host.source)["headers"].tables["rows"].starting_with(""):
            if "/kernels/" not in header:
                for number in numbers.split():
                    lines[f"{header}:{number}"] |= 1 << bit
    tables = {
        "symbols": symbol_sets(hosts),
        "lines": {line: (builds, 0) for line, builds in lines.items()},
    }
    sets = sorted({pair for table in tables.values() for pair in table.values()})
    numbering = {pair: str(number) for number, pair in enumerate(sets)}
    rows = {
        name: {key.encode(): numbering[pair] for key, pair in table.items()}
        for name, table in tables.items()
    }
    rows["classes"] = {name.encode(): json.dumps(list(v.items())) for name, v in classes.items()}
    settings = ("stdlib", "abseil", "cxx11_abi", "cxx_standard")
    builds = [
        {"distribution": host.distribution, "version": host.version}
        | {name: getattr(host.profile, name) for name in settings}
        for host in hosts
    ]
    return pack(
        {"builds": builds, "sets": sets},
        {name: table.items() for name, table in rows.items()},
        level=9,
    )


def main() -> None:
    hosts = [Host(locate(text, "x86_64")) for text in sys.argv[1:] or published()]
    hosts.sort(key=lambda host: (Version(host.version), host.distribution))
    TABLE.write_bytes(make_table(hosts))
    print(f"{len(hosts)} builds, {TABLE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
