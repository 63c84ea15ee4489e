"""URLs that keep their secrets out of reports, logs and the cache.

A secret is a URL's login, its query, which signs a download link, the token in a conda channel's
path, and the value of any variable that a requirements file puts into it.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

# `Path` makes one slash of two. The second form is a password with a slash that is not escaped.
_LOGIN = re.compile(r"(?<=\w)(:/{1,2})(?:[^/\s]{0,8000}@|[^/\s:@]{0,200}:(?!\d*/)[^\s@]{1,500}@)")
_REST_OF_URL = re.compile(r"(?<=\w):/[^\s\"]+")  # from the colon after its scheme
_CONDA_TOKEN = re.compile(r"^(://[^/]+(?:/api)?/t/)[^/]+(?=/)")
# Bazel's options for a remote cache, as in --remote_header=Authorization=Bearer TOKEN
_HEADER = re.compile(r"""(--\w+_header[= ]["']?[\w-]+=)((?i:bearer|basic|token) )?[^\s"']+""")
_CLOSING_MARKS = "':,.)]"  # of the sentence or the list that a URL stands in
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")  # the one form that pip and uv expand


def hide_secrets(text: str, variables: Mapping[str, str] | None = None) -> str:
    """Return text, such as another program's output, with no secret of a URL or a header.

    The value of each of the `variables` is a secret too, and gives way to its name.
    """
    text = _REST_OF_URL.sub(_without_query_or_token, _LOGIN.sub(r"\1", text))
    text = _HEADER.sub(r"\1SECRET", text)
    for name, value in (variables or {}).items():
        text = text.replace(hide_secrets(value), f"${{{name}}}")
    return text


def variables_in(text: str) -> dict[str, str]:
    """Return the value of each ${NAME} in a text that is set."""
    return {name: os.environ[name] for name in _VARIABLE.findall(text) if os.environ.get(name)}


def _without_query_or_token(found: re.Match[str]) -> str:
    """Return a matched URL without its query or conda token, keeping any closing punctuation."""
    address, _, query = found[0].partition("?")
    closing = query[len(query.rstrip(_CLOSING_MARKS)) :]
    return _CONDA_TOKEN.sub(r"\1TOKEN", address) + closing


class Url:
    """A URL whose `str` and `repr` have no secret. Only `reveal` and `login` give those."""

    __slots__ = ("_text", "_variables")

    def __init__(self, text: str, variables: Mapping[str, str] | None = None) -> None:
        """`variables` are those whose values have been put into `text`, by name."""
        self._text, self._variables = text, variables or {}

    @staticmethod
    def of(
        location: str, folder: Path = Path(), variables: Mapping[str, str] | None = None
    ) -> "Url":
        """Return the URL for a URL, or for a path that starts from `folder`."""
        if "://" not in location:
            location = Path(os.path.abspath(folder / os.path.expanduser(location))).as_uri()
        return Url(location, variables)

    @staticmethod
    def with_variables(location: str, folder: Path = Path()) -> "Url":
        """Return the URL for a URL or a path, with each ${NAME} that is set expanded."""
        variables = variables_in(location)
        expanded = _VARIABLE.sub(lambda found: variables.get(found[1], found[0]), location)
        return Url.of(expanded, folder, variables)

    def __str__(self) -> str:
        return hide_secrets(self._text, self._variables).partition("#")[0]

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def reveal(self) -> str:
        """Return the whole URL with its secrets, for fetching. Never print or store the result."""
        return self._text

    def unexpanded(self) -> str:
        """Return the URL with its secrets, but ${NAME} for each variable, as pip and uv take it."""
        text = self._text
        for name, value in self._variables.items():
            text = text.replace(value, f"${{{name}}}")
        return text

    @property
    def has_secret(self) -> bool:
        """Whether the URL has a login, a query, a conda token or a variable's value."""
        return bool(self._variables) or hide_secrets(self._text) != self._text

    @property
    def login(self) -> tuple[str, str] | None:
        """The user and the password that it has, unescaped."""
        parts = urlsplit(self._text)
        if parts.username is None:
            return None
        return unquote(parts.username), unquote(parts.password or "")

    def with_login(self, user: str, password: str) -> "Url":
        """Add a login, unless that is empty or the URL has one of its own."""
        if self.login or self.path or not (user or password):
            return self
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        return Url(self._text.replace("://", f"://{login}@", 1), self._variables)

    def is_below(self, folder: "Url") -> bool:
        """Whether it is that folder's URL or one within it, whatever their logins are."""
        start = folder.without_login().reveal().rstrip("/")
        return f"{self.without_login().reveal()}/".startswith(f"{start}/")

    def without_login(self) -> "Url":
        return Url(_LOGIN.sub(r"\1", self._text, count=1), self._variables)

    @property
    def digest(self) -> str:
        """The URL's SHA-256, which stands for it in a cache key.

        The login is left out, as a short one could be guessed.
        """
        address = self.without_login().reveal()
        return hashlib.sha256(address.encode(errors="surrogateescape")).hexdigest()

    @property
    def scheme(self) -> str:
        return self._text.partition(":")[0].lower()

    @property
    def server(self) -> str:
        """The host, with the port if it has one."""
        return urlsplit(self.without_login().reveal()).netloc.lower()

    @property
    def host(self) -> str:
        """The host's name, without the port."""
        return urlsplit(self.origin).hostname or ""

    @property
    def origin(self) -> str:
        """The scheme, the host and the port: what a login may be sent to."""
        return f"{self.scheme}://{self.server}"

    @property
    def file_name(self) -> str:
        return os.path.basename(unquote(urlsplit(self._text).path))

    @property
    def path(self) -> Path | None:
        """The file's path, if it is on this machine."""
        if self.scheme != "file":
            return None
        from urllib.request import url2pathname  # which is slow to import

        parts = urlsplit(self._text)
        is_share = os.name == "nt" and parts.netloc not in ("", "localhost")
        if is_share:
            return Path(url2pathname(f"//{parts.netloc}{parts.path}"))
        return Path(url2pathname(parts.path))

    def below(self, name: str) -> "Url":
        """Return the URL of a folder in this one."""
        address, mark, query = self._text.partition("?")
        return Url(f"{address.rstrip('/')}/{name}/{mark}{query}", self._variables)

    def join(self, link: str) -> "Url":
        """Return where a link on this page, or a redirect from it, leads."""
        link = link.partition("#")[0]
        if not link.startswith(("https://", "http://")):  # those need no joining, which is slow
            link = urljoin(self._text, link)
        return Url(link, self._variables)


def login_in_variables(prefix: str, index_name: str) -> tuple[str, str]:
    """Read PREFIX_NAME_USERNAME and _PASSWORD, where uv and Poetry keep a named index's login."""
    start = f"{prefix}_{re.sub(r'[^A-Z0-9]', '_', index_name.upper())}"
    return os.environ.get(f"{start}_USERNAME", ""), os.environ.get(f"{start}_PASSWORD", "")
