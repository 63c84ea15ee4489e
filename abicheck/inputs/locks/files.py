"""Turns the files that a lock lists into links."""

import os
from collections.abc import Iterable
from pathlib import Path

from abicheck.inputs.listing import WheelLink, file_links

NOT_FROM_A_WHEEL = "it is built from a folder or a repository"


def links(name: str, files: Iterable[tuple[str, str]], lock: Path) -> list[WheelLink]:
    """Each file is a URL, or a path from the lock's folder, and its SHA-256 or ""."""
    page = Path(os.path.abspath(lock)).as_uri()
    listed = (
        {
            "url": place if "://" in place else Path(os.path.abspath(lock.parent / place)).as_uri(),
            "hashes": {"sha256": digest},
        }
        for place, digest in files
    )
    return [link for link in file_links(listed, page, name) if link.wheels]


def sha256_in(text: str) -> str:
    """Return the digest in `sha256:…`, or "" for any other kind."""
    return text.removeprefix("sha256:").lower() if text.startswith("sha256:") else ""
