"""Makes and caches the parts of a profile. A part is made only when a check first needs it."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress

from abicheck import __version__
from abicheck.base import cache, progress
from abicheck.base.errors import Unreadable
from abicheck.base.store import DamagedStore, Store, pack
from abicheck.hosts import texts
from abicheck.hosts.layouts import closure
from abicheck.hosts.sources import INCLUDE, Files, Source, WheelFiles
from abicheck.hosts.traits import read_traits
from abicheck.isa.code import Code
from abicheck.releases import names
from abicheck.releases.ops import read_registrations
from abicheck.releases.vtables import read_layouts

# Raise this whenever a part's content changes.
_FORMAT = 5


class Parts:
    def __init__(self, source: Source) -> None:
        self._source = source
        identity = json.dumps([_FORMAT, __version__, source.identity()])
        self._key = hashlib.sha256(identity.encode()).hexdigest()[:24]
        self._folder = cache.cache_dir() / "profiles" / self._key
        self._open: dict[str, Store] = {}

    def __getitem__(self, name: str) -> Store:
        if name not in self._open and not self._restore(name):
            with self._source.open() as files, progress.task(f"Profiling {self._source.label}"):
                # A wheel is costly to reach again, so it gives up every part at once.
                for part in _all_parts(files) if isinstance(files, WheelFiles) else [name]:
                    self._keep(part, _make(part, files))
        return self._open[name]

    def _restore(self, name: str) -> bool:
        with suppress(OSError, DamagedStore):
            store = Store((self._folder / name).read_bytes())
            if store.facts["part"] == [self._key, name]:
                self._open[name] = store
        return name in self._open

    def _keep(self, name: str, part: "_Part") -> None:
        content = pack({"part": [self._key, name], **part.facts}, {"rows": part.rows})
        cache.store(self._folder / name, content)
        self._open[name] = Store(content)


@dataclasses.dataclass
class _Part:
    facts: dict[str, object] = dataclasses.field(default_factory=dict)
    rows: dict[bytes, str] = dataclasses.field(default_factory=dict)


def _all_parts(files: Files) -> list[str]:
    numbers = range(len(files.libraries))
    return [
        "binaries",
        "texts",
        "digest",
        "kernels",
        "ops",
        *(f"{kind}-{n}" for n in numbers for kind in ("symbols", "classes")),
    ]


def _make(name: str, files: Files) -> _Part:
    if name == "binaries":
        return _binaries(files)
    if name == "texts":
        assert isinstance(files, WheelFiles)  # an installed TensorFlow's are read in place
        return _texts(files)
    if name == "digest":
        headers = closure.read_closure(files)
        return _Part({"digest": closure.digest_of(headers) if headers else ""})
    if name == "kernels":
        classes = texts.read_kernel_classes(files) if files.is_global else {}
        return _Part(rows={n.encode(): " ".join(sorted(verbs)) for n, verbs in classes.items()})
    if name == "ops":
        return _Part({"ops": sorted({*texts.read_ops(files), *_registered_ops(files)})})
    kind, _, number = name.partition("-")
    binary = list(files.libraries.values())[int(number)]
    if kind == "symbols":
        return _Part(rows=binary.symbols.exports)
    try:
        layouts = read_layouts(binary)
    except Unreadable as error:
        return _Part({"unreadable": f"{binary.name}: {error}"})
    return _Part(rows={n.encode(errors="replace"): v.encode() for n, v in layouts.items()})


def _registered_ops(files: Files) -> Iterator[str]:
    """A fifth of them have no Python wrapper, and so are not in `tf.raw_ops`."""
    for binary in files.libraries.values():
        with suppress(Unreadable):
            yield from read_registrations(binary, Code(binary, binary.read_pointers())).ops


def _binaries(files: Files) -> _Part:
    libraries = files.libraries
    framework = next(binary for path, binary in libraries.items() if names.FRAMEWORK in path)
    linkages = {
        path: binary.linkage._asdict()
        | {"defined_versions": sorted(binary.linkage.defined_versions)}
        for path, binary in libraries.items()
    }
    traits = read_traits(framework, list(libraries.values()))
    return _Part({"traits": dataclasses.asdict(traits), "libraries": linkages})


def _texts(files: WheelFiles) -> _Part:
    rows = {}
    for member in files.archive.members:
        path = member.removeprefix(INCLUDE)
        if path != member and texts.HEADER_PATH.fullmatch(path) and not path.endswith(".pb.h"):
            lines = texts.located_lines(files.read(member) or b"")
            rows[path.encode()] = " ".join(map(str, sorted(lines)))
    facts: dict[str, object] = {
        "metadata": dataclasses.asdict(
            dataclasses.replace(files.metadata, requires=(), pythons=())
        ),
        "texts": dataclasses.asdict(texts.read_text_facts(files)),
    }
    return _Part(facts, rows)
