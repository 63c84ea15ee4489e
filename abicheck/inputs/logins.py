"""Finds the login for a package index, and keeps it from every other server."""

import subprocess
from contextlib import suppress
from functools import cache

from requests.utils import get_netrc_auth

from abicheck import limits
from abicheck.inputs.index_settings import IndexSettings
from abicheck.urls import Url

_KEYRINGS = ("subprocess", "import")  # the values of pip's keyring-provider that turn it on


def login_for(url: Url, settings: IndexSettings) -> tuple[str, str] | None:
    """Return the login in the URL, in a setting with the same origin, or in .netrc."""
    named = [each for each in settings.named_locations if each.origin == url.origin]
    # One server may have several indexes, each with a login of its own.
    around = [each for each in named if url.is_below(each)]
    around.sort(key=lambda each: len(str(each)), reverse=True)
    for location in (url, *around, *named):
        if location.login:
            user, password = location.login
            if not password and settings.options.get("keyring-provider") in _KEYRINGS:
                password = _from_keyring(location, user)
            return user, password
    # .netrc names only a host. Its login goes unencrypted only where the user has asked for that.
    if url.scheme == "https" or named:
        return get_netrc_auth(url.origin)
    return None


@cache
def _from_keyring(index: Url, user: str) -> str:
    for service in (str(index), index.server):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["keyring", "get", service, user]
            found = subprocess.check_output(
                command, stdin=subprocess.DEVNULL, text=True, timeout=limits.STALL_SECONDS
            )
            return found.rstrip("\n")
    return ""
