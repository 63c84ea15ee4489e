"""The package indexes that the user's pip and uv are set to use, and how to reach them."""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from abicheck.errors import AbicheckError, reason

PUBLIC_INDEX = "default"  # stands for the address that pip knows
_TRUE = ("1", "true", "yes", "on")
_LOCATIONS = ("index-url", "extra-index-url", "find-links", "no-index")
_ADDING = ("extra-index-url", "find-links")
_PREFERRED = "preferred-index-url"  # uv's extra indexes, of which the first to have a project wins
Options = dict[str, str]  # by the name of pip's option


@dataclass(frozen=True)
class IndexSettings:
    options: Mapping[str, str]

    def words(self, option: str) -> list[str]:
        return self.options.get(option, "").split()

    @property
    def preferred_indexes(self) -> list[str]:
        return [] if self._has_no_index else self.words(_PREFERRED)

    @property
    def indexes(self) -> list[str]:
        """The indexes whose files are pooled, if no preferred index has the project."""
        main = self.words("index-url") or [PUBLIC_INDEX]
        return [] if self._has_no_index else [*main, *self.words("extra-index-url")]

    @property
    def locations(self) -> list[str]:
        """Every place that files may come from, spelled alike from any folder and for any user."""
        every = [*self.preferred_indexes, *self.indexes, *self.words("find-links")]
        return [
            without_password(each) if "://" in each or each == PUBLIC_INDEX else local_path(each)
            for each in every
        ]

    def overridden(self, options: Mapping[str, str]) -> "IndexSettings":
        """As for pip, a file's own index replaces the user's, and its other locations add up."""
        added = {k: f"{self.options.get(k, '')} {v}" for k, v in options.items() if k in _ADDING}
        return IndexSettings({**self.options, **options, **added})

    def pip_variables(self) -> dict[str, str]:
        """Return the environment in which pip uses the same indexes."""
        extra = " ".join([*self.preferred_indexes, *self.words("extra-index-url")])
        options = {**self.options, "extra-index-url": extra}
        return {f"PIP_{k.upper().replace('-', '_')}": options.get(k, "") for k in _LOCATIONS}

    @property
    def _has_no_index(self) -> bool:
        return self.options.get("no-index", "").lower() in _TRUE


def index_settings() -> IndexSettings:
    """Read the settings. Variables outrank files, and a project's files outrank the user's."""
    project, user = _uv_files()
    layers = [*user, *_pip_files(), *project, _uv_variables(), _pip_variables()]
    return IndexSettings({key: value for layer in layers for key, value in layer.items() if value})


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


def local_path(location: str) -> str:
    return os.path.abspath(os.path.expanduser(location))


def _pip_variables() -> Options:
    return _normalised({k[4:]: v for k, v in os.environ.items() if k.startswith("PIP_")})


def _pip_files() -> Iterator[Options]:
    """Read pip's files, in the order of "Configuration" in its manual."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return
    on_macos = "/Library/Application Support/pip"
    system = [*(f"{folder}/pip" for folder in _system_folders()), on_macos]
    user = ["~/.pip", f"{_user_folder()}/pip", f"~{on_macos}"]
    folders = [*system, "/etc", *([] if os.path.exists(chosen) else user), sys.prefix]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([*(local_path(f"{each}/pip.conf") for each in folders), chosen], "utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise AbicheckError(f"pip's settings cannot be read: {error}") from error
    yield from (_normalised(parser[s]) for s in ("global", "download") if parser.has_section(s))


def _normalised(options: Mapping[str, str]) -> Options:
    names = (name.lower().replace("_", "-").removeprefix("--") for name in options)
    return dict(zip((n.removeprefix("default-") for n in names), options.values(), strict=True))


def _uv_variables() -> Options:
    def first(*names: str) -> str:
        return next(filter(None, (os.environ.get(f"UV_{name}") for name in names)), "")

    def urls(text: str) -> str:
        named = (re.fullmatch(r"(?:([\w.-]+)=)?(.*)", word) for word in text.split())
        return " ".join(_with_login(each[2], each[1] or "") for each in named if each)

    return {
        "index-url": urls(first("DEFAULT_INDEX", "INDEX_URL")),
        _PREFERRED: urls(first("INDEX", "EXTRA_INDEX_URL")),
        "find-links": first("FIND_LINKS").replace(",", " "),
        "trusted-host": first("INSECURE_HOST"),
    }


def _uv_files() -> tuple[list[Options], list[Options]]:
    """Return those of the project, and those of the system and the user."""
    if os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        return [], []
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return list(_uv_file(Path(chosen))), []
    here = Path.cwd()
    near = (f / name for f in (here, *here.parents) for name in ("uv.toml", "pyproject.toml"))
    project = next((found for file in near if (found := list(_uv_file(file)))), [])
    folders = ["/etc", *_system_folders(), _user_folder()]
    return project, [each for f in folders for each in _uv_file(Path(local_path(f), "uv/uv.toml"))]


def _uv_file(path: Path) -> Iterator[Options]:
    if not os.path.isfile(path):
        return
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if path.name != "pyproject.toml" or "tool.uv" in text:
            import tomli

            table = tomli.loads(text)
            table = table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table
            yield from (_uv_table(each, path.parent) for each in (table, table.get("pip", {})))
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise AbicheckError(f"{path}: uv's settings cannot be read: {reason(error)}") from error


def _uv_table(table: dict[str, Any], folder: Path) -> Options:
    def joined(locations: list[str]) -> str:
        return " ".join(x if "://" in x else (folder / x).absolute().as_uri() for x in locations)

    indexes: dict[bool, list[str]] = {True: [], False: []}
    for index in table.get("index", []):
        if not index.get("explicit"):  # which serves only the packages that are pinned to it
            url = _with_login(index["url"], index.get("name", ""))
            indexes[bool(index.get("default"))].append(url)
    return {
        "index-url": joined(indexes[True][:1] or table.get("index-url", "").split()),
        _PREFERRED: joined([*indexes[False], *table.get("extra-index-url", [])]),
        "find-links": joined(table.get("find-links", [])),
        "no-index": "1" if table.get("no-index") else "",
    }


def _with_login(url: str, name: str) -> str:
    """uv takes the login of a named index from UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    start = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_"
    login = [quote(os.environ.get(start + part, ""), safe="") for part in ("USERNAME", "PASSWORD")]
    if not any(login) or "@" in urlsplit(url).netloc:
        return url
    return url.replace("://", f"://{':'.join(login)}@", 1)


def _system_folders() -> list[str]:
    return (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)


def _user_folder() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or "~/.config"
