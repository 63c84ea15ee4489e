"""Carries what is stored in one of the library's own objects to the methods that load it."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial

from abicheck.binary.model import WORD, Pointers
from abicheck.isa.flow.state import Convention
from abicheck.isa.flow.summary import FunctionSummary
from abicheck.isa.flow.values import ConstantBase, Frame, Node, Value, link

_MOST_SLOTS, _LARGEST_OBJECT, _MOST_ALIASES = 200, 1024, 500


class MemberStores:
    """An object is known by its vtable, and all those of one class count as one."""

    def __init__(self, pointers: Pointers) -> None:
        self._members: dict[int, dict[tuple[int, Value], None]] = defaultdict(dict)  # by vtable
        self._methods = cache(partial(_methods_in, pointers))

    def note(self, start: Value, table: int, memory: Mapping[Value, Value]) -> list[int]:
        """If the word at `start` is a vtable, remember the members, and give the methods."""
        if not self._methods(table):
            return []
        node, origin = start
        held = [(at - origin, value) for (owner, at), value in memory.items() if owner is node]
        members = [(at, value) for at, value in held if _is_member(at, value)]
        self._members[table] |= dict.fromkeys(members)
        return self._methods(table) if members else []

    def join(self, summaries: Mapping[int, FunctionSummary | None], convention: Convention) -> None:
        for table, members in self._members.items():
            methods = filter(None, map(summaries.get, self._methods(table)))
            receivers = {_receiver(method, convention): method for method in methods}
            values: dict[int, list[Value]] = defaultdict(list)
            for at, value in members:
                values[at].append(value)
            for receiver, method in receivers.items():
                for (owner, at), value in method.stores.items():
                    if owner is receiver and _is_member(at, value):
                        values[at].append(value)
            merged: dict[int, Node] = {}
            for node in _aliases(list(receivers)) if values else ():
                for at, loaded in node.loads.items():
                    if at in values:
                        link((merged.setdefault(at, Node()), 0), loaded)
            for at, node in merged.items():
                for value in values[at]:
                    link(value, node)


def _methods_in(pointers: Pointers, table: int) -> list[int]:
    found = []
    for place in range(table, table + WORD * _MOST_SLOTS, WORD):
        if pointers.function_at(place) is None:
            break
        pointer = pointers.at(place)
        found += [pointer.address] if pointer and pointer.address is not None else []
    return found


def _is_member(offset: int, value: Value) -> bool:
    return 0 < offset < _LARGEST_OBJECT and not isinstance(value[0], (ConstantBase, Frame))


def _receiver(method: FunctionSummary, convention: Convention) -> Node:
    """A function that is given the address for its result gives that address back."""
    first, second = method.parameters[:2]
    return second if method.result == (first, 0) and not convention.has_result_register else first


def _aliases(receivers: list[Node]) -> list[Node]:
    """The nodes that `this` flows into. A helper for one member serves other classes too."""
    found, seen = list(receivers), set(receivers)
    for node in found:  # grows as it is read
        for offset, target in node.links:
            if not offset and target not in seen and len(found) < _MOST_ALIASES:
                seen.add(target)
                found.append(target)
    return found
