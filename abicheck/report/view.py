"""What people are shown of a result: its causes, a line for what matters little, and one plan."""

from collections.abc import Iterator
from dataclasses import dataclass

from abicheck.advice.plan import Plan
from abicheck.outcomes import Fix
from abicheck.report.groups import Group, grouped
from abicheck.results import Result
from abicheck.rules.rule import RuleFlag


@dataclass(frozen=True)
class ResultView:
    result: Result
    shown: list[tuple[Group, list[Fix]]]  # each with the fixes that are for it alone
    asides: list[str]  # for the groups that are not shown
    plan: Plan

    @staticmethod
    def of(result: Result, verbose: bool, strict: bool) -> "ResultView":
        groups = grouped(result)
        aside = _set_aside(groups, strict)
        plan = Plan.of([each.finding for each in groups if each not in aside])
        hidden = [] if verbose else aside
        shown, said = [], set[Fix]()
        for group in (each for each in groups if each not in hidden):
            own = plan.own_help(group.finding)
            shown.append((group, [] if said.issuperset(own) else own))
            said.update(own)
        return ResultView(result, shown, list(_asides(hidden)), plan)


def _set_aside(groups: list[Group], strict: bool) -> list[Group]:
    """List the peripheral groups, less any without which the gate would pass."""
    peripheral = [each for each in groups if each.finding.is_peripheral]
    if any(each.fails for each in groups if each not in peripheral):
        return peripheral
    return [each for each in peripheral if not (each.fails or strict)]


def _asides(hidden: list[Group]) -> Iterator[str]:
    remarks = [x for x in hidden if RuleFlag.WARNS_MAINTAINERS in x.flags and not x.fails]
    unused = {path for each in hidden if each not in remarks for path in each.paths}
    if unused:
        which = "1 library" if len(unused) == 1 else f"{len(unused)} libraries"
        if any(each.fails for each in hidden):
            yield f"there are more faults, in {which} that the package seems not to load"
        else:
            yield f"{which} that the package can do without would not load"
    if remarks:
        rules = ", ".join(dict.fromkeys(each.finding.rule for each in remarks))
        yield f"there are warnings that only its maintainers can act on ({rules})"
