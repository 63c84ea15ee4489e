"""The package indexes that the user's pip and uv are set to use, and how to reach them."""

import configparser
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from abicheck import limits
from abicheck.cache.entry import CacheEntry
from abicheck.errors import AbicheckError, reason
from abicheck.urls import Url
from abicheck.util.files import read_regular

# The options that say where packages come from, by pip's names
INDEX, EXTRA_INDEXES, FIND_LINKS = "index-url", "extra-index-url", "find-links"
PREFERRED_INDEXES = "preferred-index-url"  # uv's, of which the first to have a project wins
_LOCATIONS = (PREFERRED_INDEXES, INDEX, EXTRA_INDEXES, FIND_LINKS)
_CONNECTION_OPTIONS = ("cert", "client-cert", "trusted-host", "keyring-provider")
_SECTIONS = ("global", "download", "install")  # of pip's files. A later one outranks the others
_TRUE = ("1", "true", "yes", "on")

Options = dict[str, str]  # by the name of pip's option


@dataclass
class IndexSettings:
    urls: dict[str, list[Url]] = field(default_factory=dict)  # by option, the proxy among them
    options: Options = field(default_factory=dict)  # the others

    @property
    def preferred_indexes(self) -> list[Url]:
        return [] if self.has_no_index else self.urls.get(PREFERRED_INDEXES, [])

    @property
    def indexes(self) -> list[Url]:
        """The indexes whose files are pooled, if no preferred index has the project."""
        if self.has_no_index:
            return []
        return [*(self.urls.get(INDEX) or [_public_index()]), *self.urls.get(EXTRA_INDEXES, [])]

    @property
    def find_links(self) -> list[Url]:
        return self.urls.get(FIND_LINKS, [])

    @property
    def has_no_index(self) -> bool:
        return self.options.get("no-index", "").lower() in _TRUE

    @property
    def named_locations(self) -> list[Url]:
        """The places that the user has named for packages to come from."""
        return [url for option in _LOCATIONS for url in self.urls.get(option, [])]

    @property
    def identity(self) -> object:
        """A cache key that changes whenever the locations do."""
        digests = {name: [url.digest for url in self.urls.get(name, [])] for name in _LOCATIONS}
        return [digests, self.has_no_index]

    def overridden(self, own: "IndexSettings") -> "IndexSettings":
        """As for pip, a file's `own` index replaces the user's, and its other locations add up."""
        urls = dict(self.urls)
        for option, added in own.urls.items():
            urls[option] = added if option == INDEX else [*urls.get(option, []), *added]
        return IndexSettings(urls, self.options | own.options)

    def pip_variables(self) -> dict[str, str]:
        """Return the environment in which any pip uses these indexes. It holds their secrets."""
        extra = [*self.urls.get(PREFERRED_INDEXES, []), *self.urls.get(EXTRA_INDEXES, [])]
        values = {name: self.options.get(name, "") for name in ("no-index", *_CONNECTION_OPTIONS)}
        for option, urls in (self.urls | {EXTRA_INDEXES: extra}).items():
            if option != PREFERRED_INDEXES:
                values[option] = " ".join(url.reveal() for url in urls)
        return {f"PIP_{name.upper().replace('-', '_')}": value for name, value in values.items()}


def index_settings(prefix: Path | None = None) -> IndexSettings:
    """Read the settings, for the environment at `prefix` if the work concerns one.

    Variables outrank files, and a project's files outrank the user's.
    """
    project, user = _uv_files()
    options: Options = {}
    for layer in (*user, *_pip_files(prefix), *project, _uv_variables(), _pip_variables()):
        options |= {name: value for name, value in layer.items() if value}
    urls = {name: list(map(Url.of, options.pop(name, "").split())) for name in _LOCATIONS}
    urls["proxy"] = list(map(Url, options.pop("proxy", "").split()))
    return IndexSettings(urls, options)


@functools.cache
def _public_index() -> Url:
    """Ask pip which index it uses when no setting names one."""

    def ask() -> str:
        command = [sys.executable, "-Im", "pip", "--isolated", "download", "--help"]
        variables = os.environ | {"PIP_CONFIG_FILE": os.devnull, "COLUMNS": "500"}
        said = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
        default = re.search(r"--index-url[^(]*\(default\s+(http[^)\s]+)", said)
        if not default:
            raise AbicheckError("pip does not say which index is its default. Set PIP_INDEX_URL")
        return default[1]

    return Url(CacheEntry("profiles", "index", "pip's default").get_or_compute("url", ask))


def _pip_variables() -> Options:
    return _normalised({k[4:]: v for k, v in os.environ.items() if k.startswith("PIP_")})


def _pip_files(prefix: Path | None) -> Iterator[Options]:
    """Read pip's files, in the order of "Configuration" in its manual."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return
    on_macos = "/Library/Application Support/pip"
    folders = [*(f"{folder}/pip" for folder in _system_folders()), on_macos, "/etc"]
    if not os.path.exists(chosen):
        folders += ["~/.pip", f"{_user_folder()}/pip", f"~{on_macos}"]
    files = [os.path.expanduser(f"{folder}/pip.conf") for folder in folders]
    parser = configparser.RawConfigParser(strict=False)
    for file in (*files, _environments_own_file(prefix), chosen):
        if not os.path.isfile(file):
            continue
        try:
            parser.read_string(read_regular(file, limits.TEXT_MEMBER_BYTES).decode("utf-8-sig"))
        except PermissionError:  # pip passes over it too
            continue
        except (OSError, configparser.Error, UnicodeDecodeError) as error:
            # The parser's own message quotes the line, which may hold a password.
            cause = reason(error) if isinstance(error, OSError) else type(error).__name__
            raise AbicheckError(f"{file}: pip's settings cannot be read: {cause}") from None
    for section in filter(parser.has_section, _SECTIONS):
        yield _normalised(parser[section])


def _environments_own_file(prefix: Path | None) -> str:
    """Find the pip.conf of this environment, the active one, that of `pip`, or abicheck's own."""
    pip = shutil.which("pip")
    prefixes = [prefix, os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")]
    prefixes += [pip and Path(pip).parent.parent, sys.prefix]
    for folder in filter(None, prefixes):
        if os.path.isfile(file := os.path.join(folder, "pip.conf")):
            return file
    return ""


def _normalised(options: Mapping[str, str]) -> Options:
    normalised = {}
    for name, value in options.items():
        option = name.lower().replace("_", "-").removeprefix("--").removeprefix("default-")
        normalised[option] = value
    return normalised


def _uv_variables() -> Options:
    def first(*names: str) -> str:
        return next(filter(None, (os.environ.get(f"UV_{name}") for name in names)), "")

    def urls(text: str) -> str:
        named = (re.fullmatch(r"(?:([\w.-]+)=)?(.*)", word) for word in text.split())
        return " ".join(_with_login(each[2], each[1] or "") for each in named if each)

    return {
        INDEX: urls(first("DEFAULT_INDEX", "INDEX_URL")),
        PREFERRED_INDEXES: urls(first("INDEX", "EXTRA_INDEX_URL")),
        FIND_LINKS: first("FIND_LINKS").replace(",", " "),
        "trusted-host": first("INSECURE_HOST"),
    }


def _uv_files() -> tuple[list[Options], list[Options]]:
    """Return the options in uv's files: those of the project, and those of the system and user."""
    if os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        return [], []
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return list(_uv_file(Path(chosen))), []
    here = Path.cwd()
    near = (f / name for f in (here, *here.parents) for name in ("uv.toml", "pyproject.toml"))
    project = next((found for file in near if (found := list(_uv_file(file)))), [])
    user: list[Options] = []
    for folder in ("/etc", *_system_folders(), _user_folder()):
        user += _uv_file(Path(os.path.expanduser(folder), "uv/uv.toml"))
    return project, user


def _uv_file(path: Path) -> Iterator[Options]:
    if not os.path.isfile(path):
        return
    try:
        text = read_regular(path, limits.TEXT_MEMBER_BYTES).decode("utf-8-sig", "replace")
        if path.name != "pyproject.toml" or "tool.uv" in text:
            import tomli

            table = tomli.loads(text)
            table = table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table
            yield from (_uv_table(each, path.parent) for each in (table, table.get("pip", {})))
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise AbicheckError(f"{path}: uv's settings cannot be read: {reason(error)}") from error


def _uv_table(table: dict[str, Any], folder: Path) -> Options:
    def joined(locations: Iterable[str]) -> str:
        return " ".join(Url.of(location, folder).reveal() for location in locations)

    indexes: dict[bool, list[str]] = {True: [], False: []}
    for index in table.get("index", []):
        if not index.get("explicit"):  # which serves only the packages that are pinned to it
            url = _with_login(index["url"], index.get("name", ""))
            indexes[bool(index.get("default"))].append(url)
    return {
        INDEX: joined(indexes[True][:1] or table.get("index-url", "").split()),
        PREFERRED_INDEXES: joined([*indexes[False], *table.get("extra-index-url", [])]),
        FIND_LINKS: joined(table.get("find-links", [])),
        "no-index": "1" if table.get("no-index") else "",
    }


def _with_login(url: str, name: str) -> str:
    """uv takes the login of a named index from UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    start = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_"
    login = [quote(os.environ.get(start + part, ""), safe="") for part in ("USERNAME", "PASSWORD")]
    if not any(login) or Url(url).without_login() != Url(url):
        return url
    return url.replace("://", f"://{':'.join(login)}@", 1)


def _system_folders() -> list[str]:
    return (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)


def _user_folder() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or "~/.config"
