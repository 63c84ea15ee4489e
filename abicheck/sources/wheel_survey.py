"""Finds the wheel of a locked package, and tells from parts of it if it may be an extension."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abicheck.abi import names
from abicheck.analysis import extension
from abicheck.binary.formats import has_library_name
from abicheck.cache.entry import CacheEntry
from abicheck.errors import AbicheckError
from abicheck.inputs.archive import Archive
from abicheck.inputs.index import download, read_in_parts
from abicheck.inputs.index_settings import FIND_LINKS, INDEX, IndexSettings
from abicheck.inputs.listing import ProjectWheels, WheelLink, listing
from abicheck.inputs.locks.model import LockedPackage, LockFile
from abicheck.platforms.target import target_of
from abicheck.sources.unbuilt import file_for_tensorflow
from abicheck.tensorflow.declared_range import requires_tensorflow
from abicheck.urls import Url

# A library's dynamic symbols and the names of its dependencies come near its start.
_START_BYTES = 512 << 10
_MOST_LIBRARIES = 6  # to look into, of a wheel that never mentions TensorFlow


class NoWheel(AbicheckError):
    """The package has none for this Python and platform."""


class SurveyedWheel(NamedTuple):
    address: str  # its URL, or "" if that has a secret and so must not be stored
    version: str
    sha256: str
    may_be_extension: bool
    requires: Sequence[str]
    is_sdist: bool


class Survey:
    def __init__(
        self, package: LockedPackage, lock: LockFile, machine: str, settings: IndexSettings
    ) -> None:
        """`settings` are the user's, with the lock file's own."""
        self.package, self._lock, self._machine = package, lock, machine
        self._settings = settings.overridden(_own_locations(package))
        listed = [(link.url.digest, link.sha256) for link in package.wheels or ()]
        origin: object = listed or [sorted(package.hashes), self._settings.identity]
        key = [package.name, package.version, lock.python, machine, origin]
        self._entry = CacheEntry("libraries", "library", key if package.version else None)
        # Before Python 3.12, `cached_property` would make all surveys wait for each other.
        self._wheel: SurveyedWheel | None = None
        self._link: WheelLink | None = None

    @property
    def is_cached(self) -> bool:
        return self._entry.has("survey")

    @property
    def is_tensorflow(self) -> bool:
        return bool(names.DISTRIBUTION.fullmatch(self.package.name))

    @property
    def wheel(self) -> SurveyedWheel:
        """What is known of the wheel. Raises `NoWheel`, or `AbicheckError` if it cannot be read."""
        if self._wheel is None:
            self._wheel = self._remembered() if self.is_cached else self._look()
        return self._wheel

    @property
    def link(self) -> WheelLink:
        """The wheel's link. One that could not be stored is asked of the index again."""
        if self._link is None and self.is_cached and self.wheel.address:
            url, version = Url(self.wheel.address), Version(self.wheel.version)
            self._link = WheelLink(url, version, {}, self.wheel.sha256, settings=self._settings)
        elif self._link is None:
            self._link = self._find_link()._replace(settings=self._settings)
        return self._link

    def _remembered(self) -> SurveyedWheel:
        return SurveyedWheel(*self._entry["survey"].facts["value"])

    def _look(self) -> SurveyedWheel:
        link, package = self.link, self.package
        may, requires = False, list[str]()
        if not link.wheels:
            with download(link, str(package)) as sdist:
                may = bool(file_for_tensorflow(sdist))
        elif not self.is_tensorflow:
            may, requires = read_in_parts(link, str(package), self._look_into)
            may |= extension.is_known_by_name(package.name)
        address = "" if link.url.has_secret else str(link.url)
        wheel = SurveyedWheel(
            address, str(link.version), link.sha256, may, requires, not link.wheels
        )
        # A file on this machine may change under the same name, and is quick to look into.
        if not link.path:
            self._entry.get_or_compute("survey", lambda: wheel)
        return wheel

    def _find_link(self) -> WheelLink:
        package = self.package
        wheels = self._on_the_index() if package.wheels is None else list(package.wheels)
        wanted = SpecifierSet(package.specifier)
        link = ProjectWheels(wheels, []).best(wanted, self._machine, self._lock.python)
        sdists = [each for each in wheels if not each.wheels]
        link = link or max(sdists, key=lambda each: each.version, default=None)
        if not link:
            raise NoWheel(f"{package}: it has no wheel for this Python and platform")
        if link.path:
            package.require_locked_hash(link, link.path)
        return link

    def _on_the_index(self) -> list[WheelLink]:
        """List the files of the locked release that can have a locked hash."""
        package = self.package
        listed = listing(package.name, self._settings)
        wanted = SpecifierSet(package.specifier)
        every = [x for x in (*listed.links, *listed.sdists) if wanted.contains(x.version, True)]
        if not every:
            absence = f"{package}: the package index has no such release"
            raise AbicheckError("; ".join([absence, *listed.index_errors]))
        if package.hashes:
            every = [link for link in every if not link.sha256 or link.sha256 in package.hashes]
        if not every:
            raise AbicheckError(f"{package}: none of its files on the index has a locked hash")
        return every

    def _look_into(self, archive: Archive) -> tuple[bool, list[str]]:
        requires = list(archive.metadata().requires)
        is_declared = requires_tensorflow(requires, target_of(self._lock.python, self._machine))
        return _may_hold_an_extension(archive, is_declared), requires


def _own_locations(package: LockedPackage) -> IndexSettings:
    """Return where the lock file says that a package comes from, which may be sent a login."""
    if package.wheels is None:
        return IndexSettings({INDEX: [package.index]} if package.index else {})
    # Its links came from its index, which may be https where they are not.
    named = [package.index] if package.index else [link.url for link in package.wheels]
    return IndexSettings({FIND_LINKS: named})


def _may_hold_an_extension(archive: Archive, needs_tensorflow: bool) -> bool:
    libraries = [name for name in archive.members if has_library_name(name)]
    if libraries and (needs_tensorflow or any(map(names.is_plugin, libraries))):
        return True
    described = archive.read(f"{archive.dist_info()}/METADATA") or b""
    is_mentioned = (
        b"tensorflow" in (described + " ".join(archive.members).encode(errors="replace")).lower()
    )
    # What is bundled, or is a module for Python, is the least likely to hold ops.
    libraries.sort(key=lambda x: ("tensorflow" not in x, ".libs/" in x, ".cpython-" in x, x))
    starts = (
        archive.head(x, _START_BYTES)
        for x in libraries[: None if is_mentioned else _MOST_LIBRARIES]
    )
    return any(map(extension.may_be_part_of_extension, starts))
