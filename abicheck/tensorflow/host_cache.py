"""Makes and caches the parts of a profile. A part is made only when a check first needs it."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from abicheck import __version__, cache
from abicheck.abi import names
from abicheck.abi.build_profile import read_traits
from abicheck.abi.registrations import read_registrations
from abicheck.abi.vtables import read_layouts
from abicheck.errors import AbicheckError, MissingTool, Unreadable
from abicheck.isa.code import Code
from abicheck.tensorflow import op_headers, texts
from abicheck.tensorflow.files import INCLUDE, HostFiles, WheelFiles
from abicheck.tensorflow.sources import HostSource
from abicheck.util import progress
from abicheck.util.table_file import DamagedTableFile, Rows, TableFile, pack

# Raise this whenever a part's content changes.
_FORMAT = 7


class HostCache:
    def __init__(self, source: HostSource) -> None:
        self._source = source
        self._folder = cache.keyed("profiles", "host", [_FORMAT, __version__, source.identity()])
        self._key = self._folder.name
        self._open: dict[str, TableFile] = {}

    def __getitem__(self, name: str) -> TableFile:
        if not self.has(name):
            self._source.read(partial(self._make_from, name))
        return self._open[name]

    def has(self, name: str) -> bool:
        return name in self._open or self._restore(name)

    def _make_from(self, name: str, files: HostFiles) -> None:
        with progress.task(f"Profiling {self._source.label}"):
            # A wheel is costly to reach again, so it gives up the usual parts at once.
            for part in (*(_usual_parts(files) if isinstance(files, WheelFiles) else ()), name):
                if not self.has(part):
                    self._keep(part, _make(part, files))
                for library in files.libraries.values():
                    library.release()

    def _restore(self, name: str) -> bool:
        with suppress(OSError, DamagedTableFile):
            store = TableFile((self._folder / name).read_bytes())
            if store.facts["part"] == [self._key, name]:
                self._open[name] = store
        return name in self._open

    def _keep(self, name: str, part: "_Part") -> None:
        content = pack({"part": [self._key, name], **part.facts}, {"rows": part.rows})
        if part.is_lasting:
            cache.store(self._folder / name, content)
        self._open[name] = TableFile(content)


def is_worth_profiling_ahead(source: HostSource) -> bool:
    """Whether it is a wheel with no profile, and another process could leave one in the cache."""
    with suppress(AbicheckError):
        return not (source.installed or HostCache(source).has("binaries")) and cache.is_writable()
    return False


def profile(source: HostSource) -> None:
    HostCache(source)["binaries"]


@dataclasses.dataclass
class _Part:
    facts: dict[str, object] = dataclasses.field(default_factory=dict)
    rows: Rows = ()
    is_lasting: bool = True  # or else another run may be able to read more


def _usual_parts(files: HostFiles) -> Iterator[str]:
    """All but the classes of an outlined library, which are deep inside it and seldom needed."""
    for number, path in enumerate(files.libraries):
        yield f"symbols-{number}"
        yield from () if files.precomputed(path) else [f"classes-{number}"]
    yield from ("texts", "digest", "kernels", "ops", "binaries")


def _make(name: str, files: HostFiles) -> _Part:
    if name == "binaries":
        return _binaries(files)
    if name == "texts":
        assert isinstance(files, WheelFiles)  # an installed TensorFlow's are read in place
        return _texts(files)
    if name == "digest":
        headers = op_headers.read_closure(files)
        return _Part({"digest": op_headers.digest_of(headers) if headers else ""})
    if name == "kernels":
        classes = texts.read_kernel_classes(files) if files.is_global else {}
        return _Part(rows=((n.encode(), " ".join(sorted(verbs))) for n, verbs in classes.items()))
    if name == "ops":
        return _ops(files)
    kind, _, number = name.partition("-")
    path = list(files.libraries)[int(number)]
    if kind == "symbols":
        return _Part(rows=files.open_symbols(path).symbols.each_export())
    binary = files.open_library(path)
    try:
        layouts = read_layouts(binary)
    except Unreadable as error:
        return _Part({"unreadable": f"{binary.name}: {error}"})
    return _Part(rows=((n.encode(errors="replace"), v.encode()) for n, v in layouts.items()))


def _ops(files: HostFiles) -> _Part:
    """A fifth of them have no Python wrapper, and so are not in `tf.raw_ops`."""
    ops, failure = set(texts.read_ops(files)), None
    for path, binary in files.libraries.items():
        try:
            found = files.precomputed(path) or read_registrations(
                binary, Code(binary, binary.read_pointers())
            )
            ops.update(found.ops)
        except Unreadable as error:
            failure = error
    facts: dict[str, object] = {"ops": sorted(ops), "unread": str(failure or "")}
    return _Part(facts, is_lasting=not isinstance(failure, MissingTool))


def _binaries(files: HostFiles) -> _Part:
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
    return _Part(facts, rows.items())
