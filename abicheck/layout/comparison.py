"""How the layouts that a library relies on meet those of one host."""

import re
from dataclasses import dataclass
from functools import cached_property

from abicheck.abi.build_profile import LIBCXX
from abicheck.abi.names import minor_of
from abicheck.abi.stamp import Stamp
from abicheck.db.releases import releases
from abicheck.errors import AbicheckError, Unreadable
from abicheck.layout import matching, of_host
from abicheck.layout.model import Layouts, known_layouts
from abicheck.layout.uses import LayoutChange
from abicheck.library.info import LibraryInfo
from abicheck.tensorflow.host import Host
from abicheck.tensorflow.sources import IndexSource

HERE, ELSEWHERE = "this TensorFlow", "other headers"  # candidates that are no known release


@dataclass(frozen=True)
class LayoutComparison:
    library: LibraryInfo
    host: Host
    minors: list[str]  # the releases that its symbols, vtables and line numbers leave open

    @cached_property
    def here(self) -> Layouts:
        """May raise `Unreadable`."""
        return of_host.layouts_of(self.host)

    @cached_property
    def changes(self) -> dict[str, list[LayoutChange]]:
        """For each release that its own code allows, what it would get wrong here."""
        candidates = self._candidates()
        allowed = {
            name: candidates[name]
            for name in matching.best_matching_releases(self.library, candidates)
        }
        is_known = any(matching.is_described_by(self.library, each) for each in allowed.values())
        if not is_known and (exact := list(matching.debug_changes(self.library, self.here))):
            return {ELSEWHERE: exact}
        return {
            name: [] if each is self.here else matching.changes(self.library, each, self.here)
            for name, each in allowed.items()
        }

    @cached_property
    def builds(self) -> int:
        """The known builds that its code allows, or all of them if that cannot be told."""
        table = releases()
        try:
            excluded = set(self.minors) - set(self.changes)
        except Unreadable:
            return table.everything
        return sum(map(table.of_minor, self.changes)) if excluded else table.everything

    def _candidates(self) -> dict[str, Layouts]:
        host, stamp = self.host, self.library.stamp
        if stamp and "dev" in stamp.version:
            return {stamp.version: _of_nightly(stamp, host)}
        candidates = matching.layouts_of(self.minors)
        if host.profile.stdlib == LIBCXX:  # which the listed nightlies have too
            nightlies = known_layouts().nightlies()
            candidates |= {k: v for k, v in nightlies.items() if not stamp and v is not self.here}
        if of_host.has_known_layouts(host) and not host.is_nightly:
            return candidates | ({host.minor: self.here} if host.minor in candidates else {})
        return candidates if stamp else candidates | {HERE: self.here}


def _of_nightly(stamp: Stamp, host: Host) -> Layouts:
    """Return the layouts of the nightly that a stamp names, from the index if need be."""
    if known := known_layouts().of_minor(stamp.version):
        return known
    pin = f"{stamp.distribution}=={stamp.version}"
    if not re.fullmatch(r"tf-nightly(-cpu)?==[\d.]+dev\d+", pin):
        raise Unreadable(f"it was built for {pin}, whose layouts are not known")
    try:
        return of_host.layouts_of(Host(IndexSource(pin, host.machine)))
    except AbicheckError as error:
        raise Unreadable(f"the nightly that it was built for cannot be read: {error}") from error


def is_needed(library: LibraryInfo, host: Host, minors: list[str]) -> bool:
    """Whether a library that was built for one of `minors` can disagree with the host's layouts."""
    if stamp := library.stamp:
        is_moving = "dev" in stamp.version + host.version  # nightlies differ from day to day
        if stamp.version == host.version or (
            minor_of(stamp.version) == host.minor and not is_moving
        ):
            return False
        if "dev" in stamp.version:
            return True
    if minors == [host.minor] and of_host.has_known_layouts(host) and not host.is_nightly:
        return False
    return bool(minors or library.debug_classes or host.profile.stdlib == LIBCXX)
