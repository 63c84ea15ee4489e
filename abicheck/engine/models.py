"""Checks models: who registers each op of a SavedModel, and whether they work."""

import dataclasses
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck import gate
from abicheck.abi.names import is_plugin
from abicheck.analysis import loading
from abicheck.analysis.context import CheckContext, LibraryContext
from abicheck.analysis.optional import is_never_loaded
from abicheck.analysis.prefetch import prefetch_tables
from abicheck.engine.checker import Checker, whole_result
from abicheck.engine.installations import extensions
from abicheck.engine.session import Session
from abicheck.errors import AbicheckError
from abicheck.inputs.files import open_path
from abicheck.inputs.installed import installed_versions
from abicheck.inputs.saved_model import SavedModel
from abicheck.library.info import InfoKind, LibraryInfo
from abicheck.library.load_order import is_loaded_by
from abicheck.results import OpProvider, Result
from abicheck.rules import missing_op
from abicheck.sources.installed import as_package, possible_extensions
from abicheck.sources.items import Models
from abicheck.tensorflow.host import Host
from abicheck.util.words import sample


class _Provider(NamedTuple):
    checker: Checker
    lib: LibraryContext


def check_models(session: Session, models: Models) -> None:
    given = list(filter(None, map(session.open, models.libraries)))
    for text in dict.fromkeys(session.config.tensorflow or [None]):
        if host := session.host(text):
            with session.attempt(tensorflow=host.label):
                check = _ModelCheck(session, host, given)
                # A model's result comes after those of the libraries that it needs.
                session.results += [check.run(*each) for each in models.by_label.items()]


class _ModelCheck:
    def __init__(self, session: Session, host: Host, given: Sequence[Checker]) -> None:
        if not host.ops.names:
            raise AbicheckError(f"{host.label}: its files do not show which ops it has")
        self._session, self._host, self._given = session, host, given
        self._verdicts: dict[Checker, Result | None] = {}

    def run(self, label: str, model: SavedModel) -> Result:
        host = self._host
        foreign = sorted(model.ops - host.ops.names - missing_op.CALL_PYTHON)
        providers = {op: found for op in foreign if (found := self._provider(op))}
        foreign = [op for op in foreign if op in providers or op not in self._loaded_by_python]
        said = missing_op.review(model.ops, set(foreign) - providers.keys(), model.saved_by, host)
        result = self._session.waivers.apply(
            whole_result(label, host, said, self._session.suppressions)
        )

        by_library = defaultdict(list)
        for op, provider in providers.items():
            by_library[provider].append(op)
        ops = {op: OpProvider(op, None if op in foreign else str(host)) for op in model.ops}
        steps: dict[tuple[str, str], list[str]] = defaultdict(list)
        for provider, its_ops in by_library.items():
            name, code = _name_of(provider.lib), _registering_code(provider.lib)
            ops |= {op: OpProvider(op, name, code) for op in its_ops}
            steps[name, code] += its_ops
        notes = [
            f"{name} has {sample(sorted(x))}. Before loading: {code}"
            for (name, code), x in steps.items()
        ]

        verdicts = {result.verdict}
        for provider in {each.checker: each for each in providers.values()}.values():
            checked = self._checked(provider)
            verdicts.add(checked.verdict if checked else "unproven")
            if not (checked and checked.passes()):
                notes.append(f"it needs {_name_of(provider.lib)}, which does not pass its check")
        every = tuple(ops[op] for op in sorted(ops))
        return dataclasses.replace(
            result, verdict=gate.worst(verdicts), notes=tuple(notes), ops=every
        )

    def _checked(self, provider: _Provider) -> Result | None:
        """The whole of a package counts, since importing it loads more than the one library."""
        if provider.checker not in self._verdicts:
            prefetch_tables(provider.checker.libraries)
            result = self._session.judge(provider.checker, provider.lib.context)
            self._verdicts[provider.checker] = result
        return self._verdicts[provider.checker]

    def _provider(self, op: str) -> _Provider | None:
        found = (
            _Provider(checker, lib)
            for checker, context in self._at_hand
            for lib in context.libraries
            if _registers(lib, op)
        )
        # Of several builds of one library, the package uses one that loads.
        return min(
            found, key=lambda x: (not loading.loads(x.lib), is_never_loaded(x.lib)), default=None
        )

    @cached_property
    def _loaded_by_python(self) -> set[str]:
        """The ops of TensorFlow's own op libraries, such as its audio front end."""
        files = self._host.source.installed
        found = files.package.rglob("_*_op.so") if files and files.has_python else ()
        libraries = (LibraryInfo(each) for file in found for each in open_path(file).libraries)
        return {op for library in libraries for op in library.registrations.ops}

    @cached_property
    def _at_hand(self) -> list[tuple[Checker, CheckContext]]:
        host, session = self._host, self._session
        installed = possible_extensions(host.environment) if host.environment else ()
        versions = installed_versions(host.environment.sites if host.environment else ())
        given = [(each, each.context(host, versions=versions)) for each in self._given]
        return [
            *given,
            *extensions(session, map(as_package, installed), host, versions),
        ]


def _registers(lib: LibraryContext, op: str) -> bool:
    """Where the code does not show an op's name, the name among its constants has to do."""
    if not lib.info.uses_tensorflow or lib.info.is_copy_of_tensorflow:
        return False
    found = lib.info.registrations
    is_unread = found.unnamed_ops or InfoKind.OPS in lib.info.unreadable
    return op in found.ops or bool(is_unread and lib.binary.has_constant(f"{op}\0".encode()))


def _name_of(lib: LibraryContext) -> str:
    metadata = lib.context.artifact.metadata
    return f"{metadata.name} {metadata.version}" if metadata.name else lib.info.location


def _registering_code(lib: LibraryContext) -> str:
    """Return the import that loads a library, or else the call that does."""
    if not lib.host.has_python:
        return f'TF_LoadLibrary("{lib.info.location}", status)'
    if lib.context.artifact.is_packaged and is_plugin(lib.path):
        return "import tensorflow"
    sources, libraries = loading.python_sources(lib.context), lib.context.artifact.libraries
    for file in _likely_importers(lib, sources):
        if is_loaded_by(file, lib.path, libraries, sources):
            return f"import {file.removesuffix('.py').removesuffix('/__init__').replace('/', '.')}"
    return f"tf.load_op_library({lib.info.location!r})"


def _likely_importers(lib: LibraryContext, sources: Mapping[str, str]) -> Iterator[str]:
    """Yield the top of the package, and then the files that name the library."""
    yield from (file for file in sources if file == f"{lib.path.partition('/')[0]}/__init__.py")
    stem = posixpath.basename(lib.path).partition(".")[0]
    yield from sorted((file for file, text in sources.items() if stem in text), key=len)
