"""Chooses one command for all of a result's faults, so that a report gives its advice once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from abicheck.report.groups import Group
from abicheck.results import Fix


@dataclass(frozen=True)
class Plan:
    fixes: list[Fix]  # alternatives, the recommended one first

    @staticmethod
    def of(groups: Sequence[Group]) -> "Plan":
        """Take the ways out of the worst fault, led by the one that mends the most others."""
        failing = [each.finding.fixes for each in groups if each.fails]
        mendable = [ways for fixes in failing if (ways := list(filter(_is_a_way_out, fixes)))]
        worst = mendable[0] if mendable else []

        def left_over(fix: Fix) -> tuple[bool, int]:
            unmended = sum(not any(_is_like(fix, x) for x in xs) for xs in mendable)
            return not (fix.command or fix.is_joint), unmended

        best = min(worst, key=left_over, default=None)
        ordered = sorted(worst, key=lambda fix: fix is not best)
        return Plan([_with_every_aside(fix, failing) for fix in ordered])

    @property
    def is_joint(self) -> bool:
        """Whether the report ends with its fix, which is that of other results too."""
        return any(fix.is_joint for fix in self.fixes)

    def own_help(self, group: Group) -> list[Fix]:
        """Return what is left to say under a finding: the fixes that are for it alone."""
        fixes = group.finding.fixes
        if self.fixes and any(_is_like(self.fixes[0], fix) for fix in fixes):
            return [fix for fix in fixes if not _is_a_way_out(fix)]
        return [fix for fix in fixes if not any(_is_like(each, fix) for each in self.fixes)]


def _is_a_way_out(fix: Fix) -> bool:
    return bool(fix.command) or fix.changes_releases


def _is_like(one: Fix, other: Fix) -> bool:
    """Two changes of release would contradict each other, so the first stands for both."""
    is_same = bool(one.command) and one.command == other.command
    return is_same or (one.changes_releases and other.changes_releases)


def _with_every_aside(fix: Fix, failing: Sequence[Sequence[Fix]]) -> Fix:
    asides = (x.aside for fixes in failing for x in fixes if x.aside and x.command == fix.command)
    return replace(fix, aside="; ".join(dict.fromkeys(asides)))
