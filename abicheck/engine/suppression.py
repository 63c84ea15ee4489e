"""Applies a config's exceptions, and remembers which of them were needed."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from abicheck.cxx.mangling import demangle
from abicheck.engine.config import Config


def matches_path(path: str, pattern: str) -> bool:
    """A glob for the whole path or for its last parts, or a folder that holds it."""
    pattern = pattern.replace("\\", "/").removeprefix("./").removeprefix("**/").rstrip("/")
    return any(
        fnmatchcase(f"/{path}", form) for form in (pattern, f"*/{pattern}", f"*/{pattern}/*")
    )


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

    def ignored(self, rule: str, path: str | None) -> str:
        def applies(entry: str) -> bool:
            name, _, pattern = entry.partition(":")
            return name == rule and (not pattern or matches_path(path or "", pattern))

        return self._note("ignore", filter(applies, self._config.ignore))

    def unused(self) -> Iterator[str]:
        for key in ("exclude", "external-libraries", "external-symbols", "ignore"):
            for entry in dict.fromkeys(getattr(self._config, key.replace("-", "_"))):
                if f"{key} = {entry}" not in self._used:
                    yield f"{key} entry '{entry}' matched nothing"

    def _note(self, key: str, entries: Iterable[str]) -> str:
        written = [f"{key} = {entry}" for entry in entries]
        self._used.update(written)
        return written[0] if written else ""
