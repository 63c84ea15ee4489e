"""Turns the files that a lock lists into links."""

from collections.abc import Iterable
from contextlib import suppress

from abicheck.inputs.listing import WheelLink, describe_file
from abicheck.urls import Url

NOT_FROM_A_WHEEL = "it is built from a folder or a repository"


def links(name: str, files: Iterable[tuple[Url, str]]) -> list[WheelLink]:
    """Return the wheels and sdists of a project among files, each given with its SHA-256 or ""."""
    found = []
    for url, digest in files:
        with suppress(ValueError):
            project, version, wheels = describe_file(url.file_name)
            if project == name:
                found.append(WheelLink(url, version, wheels, digest.lower()))
    return found


def sha256_in(text: str) -> str:
    """Return the digest in `sha256:…`, or "" for any other kind."""
    return text.removeprefix("sha256:").lower() if text.startswith("sha256:") else ""
