"""How the layouts that a library relies on meet those of one host."""

from dataclasses import dataclass
from functools import cached_property

from abicheck.db.releases import releases
from abicheck.errors import Unreadable
from abicheck.layout import matching, of_host
from abicheck.layout.model import Layouts
from abicheck.layout.uses import LayoutChange
from abicheck.library.info import LibraryInfo
from abicheck.tensorflow.host import Host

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
        candidates, minor = matching.layouts_of(self.minors), self.host.minor
        if of_host.has_known_layouts(self.host):
            return candidates | ({minor: self.here} if minor in candidates else {})
        return candidates if self.library.stamp else candidates | {HERE: self.here}


def is_needed(library: LibraryInfo, host: Host, minors: list[str]) -> bool:
    """Whether a library that was built for one of `minors` can disagree with the host's layouts."""
    is_at_home = minors == [host.minor] and of_host.has_known_layouts(host)
    return not is_at_home and bool(minors or library.debug_classes)
