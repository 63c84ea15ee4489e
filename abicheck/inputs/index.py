"""Fetches the wheel that a requirement means."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from packaging.requirements import InvalidRequirement, Requirement

from abicheck import cache, limits
from abicheck.binary.files import digest_of, read_file
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.archive import Archive
from abicheck.inputs.index_settings import index_settings
from abicheck.inputs.listing import ProjectWheels, WheelLink, listing
from abicheck.platforms.target import target_of
from abicheck.util import progress

T = TypeVar("T")
_LARGEST_KEPT = 100 << 20  # extensions are fetched again and again, and a TensorFlow only once


def parse_requirement(text: str) -> Requirement | None:
    """`name==1.0` and its like. A file name is a valid project name too, but is not meant so."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    is_file_name = not requirement.specifier and "." in requirement.name
    return None if requirement.url or is_file_name else requirement


def find_wheel(
    text: str, machine: str, python: str | None = None, listed: ProjectWheels | None = None
) -> WheelLink:
    requirement = Requirement(text)
    listed = listed or listing(requirement.name)
    if link := listed.best(requirement.specifier, machine, python):
        return link
    absence = f"{text}: could not download: no {target_of(None, machine)} wheel on the index"
    raise AbicheckError("; ".join([absence, *listed.index_errors]))


@contextmanager
def download(link: WheelLink, label: str) -> Iterator[Path]:
    """Give the wheel as a file that lasts as long as the `with` block, and is not to be changed."""
    if link.path:
        _verify(link.path, link, label)
        yield link.path
        return
    kept = cache.keyed("libraries", "wheel", [link.file_name, link.sha256]) / link.file_name
    with tempfile.TemporaryDirectory(prefix="abicheck-") as folder:
        wheel = Path(folder, link.file_name)
        with suppress(OSError):
            shutil.copyfile(kept, wheel)  # since another process may drop it from the cache
        if not (wheel.exists() and digest_of(read_file(wheel)) == link.sha256):
            _fetch(link, wheel, label)
            _verify(wheel, link, label)
            if link.sha256 and wheel.stat().st_size <= _LARGEST_KEPT:
                cache.store(kept, wheel.read_bytes())
        yield wheel


def read_in_parts(link: WheelLink, label: str, reader: Callable[[Archive], T]) -> T:
    """Return what `reader` makes of a wheel, fetching only what it reads if the server allows."""
    if not link.path:
        from abicheck.inputs import remote

        settings = link.settings or index_settings()
        # Whatever goes wrong here, the whole file may do better, or else will show why not.
        with suppress(AbicheckError), remote.opened(link.url, settings) as stream:
            archive = Archive(Path(link.file_name), label, stream)
            archive.verify_directory()
            return reader(archive)
    with download(link, label) as wheel:
        return reader(Archive(wheel, label))


def _fetch(link: WheelLink, wheel: Path, label: str) -> None:
    from abicheck.inputs.http import Client, FetchError

    try:
        with (
            Client(link.settings or index_settings()) as client,
            wheel.open("wb") as file,
            progress.task(f"Downloading {label}") as update,
        ):
            headers = {"Accept-Encoding": "identity"}
            client.fetch(link.url, file, limits.UNPACKED_BYTES, headers, update)
            file.truncate()
    except FetchError as error:
        raise AbicheckError(f"{label}: could not download: the server gave {error}") from error
    except OSError as error:
        raise AbicheckError(f"{label}: cannot write to {wheel.parent}: {reason(error)}") from error


def _verify(wheel: Path, link: WheelLink, label: str) -> None:
    if link.sha256 and (found := digest_of(read_file(wheel))) != link.sha256:
        raise AbicheckError(
            f"{label}: {link.file_name} does not have the hash that the index lists for it, so it "
            f"is damaged or was replaced: its SHA-256 is {found}, not {link.sha256}"
        )
