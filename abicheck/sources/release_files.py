"""The files that a locked package may be installed from, as its lock or its index lists them."""

from contextlib import suppress

from abicheck.errors import AbicheckError
from abicheck.inputs.index_settings import IndexSettings
from abicheck.inputs.links import WheelLink
from abicheck.inputs.listing import listing
from abicheck.inputs.locks.model import PackageSet
from abicheck.inputs.packages import LockedPackage
from abicheck.tensorflow.published import usual_wheel


class ReleaseFiles:
    """Asks the indexes about each release once."""

    def __init__(self, offline: bool) -> None:
        """If `offline`, what the public index has listed before is never asked again."""
        self._offline = offline
        self._listed: dict[object, list[WheelLink]] = {}
        self._fresh: set[object] = set()
        self._silent: dict[str, str] = {}  # by server

    def of(self, wanted: PackageSet, package: LockedPackage) -> list[WheelLink]:
        """List the files that may have one of the package's hashes."""
        if package.files is None:
            return _with_a_locked_hash(self._on_the_index(wanted, package), wanted, package)
        # Its links came from its index, which may be https where they are not.
        named = [package.index] if package.index else [link.url for link in package.files[:1]]
        settings = wanted.settings.with_logins(named)
        links = [link._replace(settings=settings) for link in package.files]
        return _with_a_locked_hash(links, wanted, package)

    def afresh(self, wanted: PackageSet, package: LockedPackage) -> list[WheelLink]:
        """Like `of`, with no word taken from the cache."""
        self._on_the_index(wanted, package, is_fresh=True)
        return self.of(wanted, package)

    def as_served_now(
        self, wanted: PackageSet, package: LockedPackage, link: WheelLink, is_fresh: bool
    ) -> WheelLink:
        """Return a lock's link with the hash that its index lists today, or with none.

        The lock's own becomes one that the file must have, so a file that was replaced is seen.
        """
        if package.files is None and not package.hashes:  # or no other file could take its place
            self._on_the_index(wanted, package, is_fresh)
        if package.files is None or wanted.request or link.path or not link.sha256:
            return link
        listed = ""
        with suppress(AbicheckError):  # the file itself can be hashed instead
            for other in self._on_the_index(wanted, package):
                if other.url.digest == link.url.digest:
                    listed = other.sha256
        return link._replace(sha256=listed, hashes=frozenset([f"sha256:{link.sha256}"]))

    def tensorflow_to_read(
        self, wanted: PackageSet, package: LockedPackage, link: WheelLink
    ) -> WheelLink:
        """Return the wheel to read for a TensorFlow, which may be that for another Python."""
        with suppress(AbicheckError):  # its own will do
            if not link.path:
                return usual_wheel(
                    link, self._on_the_index(wanted, package), wanted.selection.machine
                )
        return link

    def require_access(self, wanted: PackageSet, package: LockedPackage) -> None:
        """Raise if one of several indexes refuses to say whether it has a package."""
        settings = wanted.settings
        locations = [*settings.preferred_indexes, *settings.indexes, *settings.find_links]
        is_one_server = sum(not url.path for url in locations) < 2
        is_from_it = package.files and not package.files[0].path
        if package.files and not (is_one_server and is_from_it):
            self._on_the_index(wanted, package)

    def silent_indexes(self) -> list[str]:
        return list(self._silent.values())

    def _on_the_index(
        self, wanted: PackageSet, package: LockedPackage, is_fresh: bool = False
    ) -> list[WheelLink]:
        key, is_fresh = (str(package), package.index), is_fresh and not self._offline
        if key not in self._listed or (is_fresh and key not in self._fresh):
            try:
                settings, machine = _settings_of(wanted, package), wanted.selection.machine
                listed = listing(package.name, settings, package.version, is_fresh, machine)
            except AbicheckError as error:
                raise AbicheckError(f"{wanted.path}: {error}") from error
            self._listed[key] = [*listed.links, *listed.sdists]
            self._fresh.update([key] if is_fresh else [])
            for why in listed.index_errors:
                self._silent.setdefault(why.split("/")[2], why)
        return self._listed[key]


def _settings_of(wanted: PackageSet, package: LockedPackage) -> IndexSettings:
    return wanted.settings.with_only(package.index) if package.index else wanted.settings


def _with_a_locked_hash(
    links: list[WheelLink], wanted: PackageSet, package: LockedPackage
) -> list[WheelLink]:
    """Drop the files whose listed hash shows that they are not locked, and mark the others."""
    if not package.hashes:
        return links
    has_only_sha256 = all(each.startswith("sha256:") for each in package.hashes)
    kept = []
    for link in links:
        if not (has_only_sha256 and link.sha256) or f"sha256:{link.sha256}" in package.hashes:
            kept.append(link._replace(hashes=package.hashes))
    if links and not kept:
        raise AbicheckError(f"{wanted.path}: {package}: none of its files has a locked hash")
    return kept
