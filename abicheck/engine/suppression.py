"""Applies a config's exceptions, and remembers which of them were needed."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from abicheck.abi.names import minor_of
from abicheck.cxx.mangling import demangle
from abicheck.engine.config import Config
from abicheck.util.globs import matches_path


class Suppressions:
    """The user's ignores and exclusions. Each method returns the entry that matches, or ""."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._used: set[str] = set()

    def excluded(self, path: str) -> str:
        return self._note("exclude", (e for e in self._config.exclude if matches_path(path, e)))

    def external_library(self, name: str) -> str:
        entries = self._config.external_libraries
        return self._note("external-libraries", (e for e in entries if fnmatchcase(name, e)))

    def external_symbol(self, name: str) -> str:
        entries = self._config.external_symbols
        matching = (e for e in entries if fnmatchcase(name, e) or fnmatchcase(demangle(name), e))
        return self._note("external-symbols", matching)

    def built_for(self, package: str, path: str) -> str:
        """Return the minor release that a library is said to be built for. The last entry wins."""
        release = ""
        for entry in self._config.built_for:
            subject, _, stated = entry.rpartition("=")
            is_package = bool(package) and canonicalize_name(subject) == canonicalize_name(package)
            if not subject or is_package or matches_path(path, subject):
                self._note("built-for", [entry])
                release = minor_of(stated)
        return release

    def ignored(self, rule: str, path: str | None) -> str:
        def applies(entry: str) -> bool:
            name, _, pattern = entry.partition(":")
            return name == rule and (not pattern or matches_path(path or "", pattern))

        return self._note("ignore", filter(applies, self._config.ignore))

    def unused(self) -> Iterator[str]:
        for key in ("exclude", "external-libraries", "external-symbols", "ignore", "built-for"):
            for entry in dict.fromkeys(getattr(self._config, key.replace("-", "_"))):
                if f"{key} = {entry}" not in self._used:
                    yield f"{key} entry '{entry}' matched nothing"

    def _note(self, key: str, entries: Iterable[str]) -> str:
        written = [f"{key} = {entry}" for entry in entries]
        self._used.update(written)
        return written[0] if written else ""
