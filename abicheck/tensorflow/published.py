"""Tells a wheel of TensorFlow's own making, whose C++ side is the same for every Python."""

import base64
from collections.abc import Sequence
from contextlib import suppress

from abicheck.abi import names
from abicheck.cache.entry import CacheEntry
from abicheck.db.frameworks import framework_with
from abicheck.inputs.archive import Archive
from abicheck.inputs.find_wheel import PREFERRED_PYTHONS
from abicheck.inputs.index import identity_of, read_in_parts
from abicheck.inputs.installed import record_rows
from abicheck.inputs.links import WheelLink, best_wheel


def usual_wheel(link: WheelLink, of_release: Sequence[WheelLink], machine: str) -> WheelLink:
    """Return the wheel that `--tf` would mean for a release, if it and `link` are both published.

    That one is far quicker to read, as the precomputed data is of it, and serves every Python.
    """
    same_version = [each for each in of_release if each.version == link.version]
    for python in PREFERRED_PYTHONS:
        if usual := best_wheel(same_version, python, machine):
            is_other = usual.file_name != link.file_name
            is_listed = any(x.is_public and x.sha256 == link.sha256 for x in same_version)
            if is_other and (is_listed or _has_published_framework(link)):
                return usual if usual.is_public or _has_published_framework(usual) else link
            break
    return link


def framework_digest(link: WheelLink) -> str:
    """Return the SHA-256 that a wheel's RECORD has for the framework, or "" if it has none."""

    def read(archive: Archive) -> str:
        record = archive.read(f"{archive.dist_info()}/RECORD") or b""
        for _, digest, _ in record_rows(record, f"tensorflow/{names.FRAMEWORK}.".encode()):
            with suppress(ValueError):
                return base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "==").hex()
        return ""

    return read_in_parts(link, link.file_name, read)


def _has_published_framework(link: WheelLink) -> bool:
    entry = CacheEntry("libraries", "library", identity_of(link, link.file_name))
    return bool(framework_with(entry.get_or_compute("framework", lambda: framework_digest(link))))
