"""Reads a distribution's METADATA and WHEEL files."""

from collections.abc import Callable

from abicheck.artifacts.model import Metadata


def read_metadata(read: Callable[[str], bytes | None]) -> Metadata:
    """`read` gives a file of the `.dist-info` folder by name."""
    from email.parser import HeaderParser  # slow to import, and a cached profile needs none

    def fields(name: str) -> Callable[[str], list[str]]:
        headers = HeaderParser().parsestr((read(name) or b"").decode("utf-8-sig", "replace"))
        return lambda key: [" ".join(str(value).split()) for value in headers.get_all(key, [])]

    project, wheel = fields("METADATA"), fields("WHEEL")
    platforms = (p for tag in wheel("Tag") for p in tag.rpartition("-")[2].split("."))
    return Metadata(
        name="".join(project("Name")[:1]),
        version="".join(project("Version")[:1]),
        requires=tuple(project("Requires-Dist")),
        platforms=tuple(dict.fromkeys(platforms)),
    )
