"""The table of releases: each build's settings, symbols, vtables and header lines."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from packaging.version import Version

from abicheck.abi import names
from abicheck.db import releases
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.host_cache import HostCache
from abicheck.util.table_file import TableFile, pack

_SETTINGS = ("stdlib", "abseil", "cxx11_abi", "cxx_standard")


class ReleaseData:
    """The table as plain values. Every number is a set of builds, with a bit for each."""

    def __init__(self) -> None:
        file = TableFile(releases.TABLE.read_bytes())
        self.builds: list[dict[str, Any]] = file.facts["builds"]
        # By table and key: the builds that have it, and for a symbol those whose framework does
        self.sets = {
            name: {key: tuple(file.facts["sets"][int(row)]) for key, row in rows.starting_with("")}
            for name, rows in file.tables.items()
            if name != "classes"
        }
        classes = file.tables["classes"].starting_with("")
        self.vtables: dict[str, dict[str, int]] = {n: dict(json.loads(row)) for n, row in classes}

    def keep(self, numbers: Sequence[int]) -> None:
        """Keep only these builds, in this order."""
        moved: dict[int, int] = {}

        def renumbered(bits: int) -> int:
            if bits not in moved:
                moved[bits] = sum((bits >> old & 1) << new for new, old in enumerate(numbers))
            return moved[bits]

        self.builds = [self.builds[number] for number in numbers]
        for name, table in self.sets.items():
            pairs = ((key, tuple(map(renumbered, pair))) for key, pair in table.items())
            self.sets[name] = {key: pair for key, pair in pairs if pair[0]}
        self.vtables = {
            name: kept
            for name, layouts in self.vtables.items()
            if (kept := {k: renumbered(bits) for k, bits in layouts.items() if renumbered(bits)})
        }

    def add(self, host: Host) -> None:
        identity = {"distribution": host.distribution, "version": host.version}
        self.keep([n for n, x in enumerate(self.builds) if not identity.items() <= x.items()])
        bit = 1 << len(self.builds)
        self.builds.append(identity | {name: getattr(host.profile, name) for name in _SETTINGS})
        self._add_symbols(host, bit)
        for name, layout in host.framework.vtables.starting_with(""):
            if names.is_tf_type(name):
                layouts = self.vtables.setdefault(name, {})
                layouts[layout] = layouts.get(layout, 0) | bit
        lines = self.sets["lines"]
        for header, numbers in HostCache(host.source)["headers"].tables["rows"].starting_with(""):
            for key in () if "/kernels/" in header else (f"{header}:{n}" for n in numbers.split()):
                lines[key] = (lines.get(key, (0, 0))[0] | bit, 0)
        order = [(Version(build["version"]), build["distribution"]) for build in self.builds]
        self.keep(sorted(range(len(order)), key=order.__getitem__))

    def _add_symbols(self, host: Host, bit: int) -> None:
        """Only what was ever in the framework is kept, and the C API: the rest is huge."""
        symbols = self.sets["symbols"]
        for library in host.libraries:
            is_framework = library is host.framework
            for name, _ in library.exports.starting_with(""):
                is_wanted = is_framework or names.is_c_symbol(name) or names.is_gpu_symbol(name)
                if name in symbols or (is_wanted and not releases.is_left_out(name)):
                    anywhere, reached = symbols.get(name, (0, 0))
                    symbols[name] = anywhere | bit, reached | bit * (is_framework or host.is_global)

    def save(self) -> None:
        sets = sorted({pair for table in self.sets.values() for pair in table.values()})
        numbers = {pair: str(number) for number, pair in enumerate(sets)}
        rows: dict[str, list[tuple[bytes, str]]] = defaultdict(list)
        for name, table in self.sets.items():
            rows[name] = [(key.encode(), numbers[pair]) for key, pair in table.items()]
        rows["classes"] = [(n.encode(), json.dumps([*v.items()])) for n, v in self.vtables.items()]
        releases.TABLE.write_bytes(pack({"builds": self.builds, "sets": sets}, rows, level=9))
        releases.releases.cache_clear()
