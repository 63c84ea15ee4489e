"""What a function does to its caller's values."""

from dataclasses import dataclass, field

from abicheck.binary.model import WORD
from abicheck.isa.flow.state import AbstractState, Convention, plus
from abicheck.isa.flow.values import (
    IMAGE,
    Allocation,
    ConstantBase,
    Frame,
    MaybeValue,
    Node,
    Value,
    link,
)

_DEEPEST_CAPTURE = 5  # as through a std::function to a lambda that captures another by reference
_MOST_ALIASES = 40
_NO_WORDS: frozenset[int] = frozenset()


@dataclass
class FunctionSummary:
    """The effect of a function, as its callers need to know it."""

    parameters: list[Node]
    returns: bool = False
    result: MaybeValue = None
    stores: dict[Value, Value] = field(default_factory=dict)  # that its caller can see
    mention: str = ""

    def receiver(self, convention: Convention) -> Node:
        """Return the parameter that holds a method's `this`, or else the first argument.

        A function that is given the address for its result gives that address back.
        """
        first, second = self.parameters[:2]
        if self.result == (first, 0) and not convention.has_result_register:
            return second
        return first


def root_of(node: Node) -> Node:
    """Return the node at the start of the chain of loads that gave this node."""
    while node.source:
        node = node.source[0]
    return node


def apply(
    summary: FunctionSummary, arguments: list[MaybeValue], state: AbstractState
) -> MaybeValue:
    """Do to the caller's values what the callee does to its parameters, and return its result."""
    actual = dict(zip(summary.parameters, arguments, strict=True))
    result = _substitute(summary.result, actual, state)
    stores = [
        (_substitute(place, actual, state), _substitute(value, actual, state))
        for place, value in summary.stores.items()
    ]
    for parameter, argument in actual.items():
        if not argument:
            continue
        if argument[0] is IMAGE or isinstance(argument[0], (Frame, Allocation)):
            bind(argument, parameter, state)
        else:  # the usual case, in which nothing is known of what it points to
            link(argument, parameter)
    for place, value in stores:
        if not value:
            continue
        if place and not isinstance(place[0], ConstantBase):
            state.memory[place] = value
        state.note_escape(place, value)
    state.mention = summary.mention or state.mention
    return result


def _substitute(
    value: MaybeValue, actual: dict[Node, MaybeValue], state: AbstractState
) -> MaybeValue:
    """Return a callee's value as its caller sees it, given each parameter's `actual` value."""
    if value is None or isinstance(value[0], Frame):
        return None
    node, offset = value
    if node in actual:
        return plus(actual[node], offset)
    if node.source and root_of(node) in actual:
        return plus(state.word_at(_substitute(node.source, actual, state)), offset)
    return value  # the callee's own, and so the same for every caller


def bind(argument: Value, parameter: Node, state: AbstractState) -> None:
    """Link an argument to a parameter, and what it points to, to the loads through that."""
    _link_all(_reached(argument, parameter, state), state)


def bind_captures(captures: Value, parameter: Node, state: AbstractState) -> None:
    """`bind` a closure's captures, and count as lost each variable that it is not seen to use.

    `std::bind`, for one, loads a captured address and adds an offset to it at run time.
    """
    pairs = _reached(captures, parameter, state)
    for value, node in pairs[1:]:
        is_followed = node.accesses or node.loads or node.links
        if isinstance(value[0], Frame) and not is_followed:
            state.note_escape(None, value)
    _link_all(pairs, state)


def _link_all(pairs: list[tuple[Value, Node]], state: AbstractState) -> None:
    """Link each of a caller's values to a callee's node, and note what the callee may write."""
    for value, node in pairs:
        link(value, node)
        holder, start = value
        if holder is IMAGE:
            state.hooks.pass_constant(start, node)
        elif isinstance(holder, Frame):
            for offset, width, is_write in node.accesses:
                if is_write:
                    state.forget((holder, start + offset), width)
            if value not in state.memory:  # the callee may hand it on, for another to fill
                state.memory[value] = (node.word_at(0), 0)


def _reached(argument: Value, parameter: Node, state: AbstractState) -> list[tuple[Value, Node]]:
    """Pair an argument, and each value that a callee loads through it, with the callee's node.

    What lies on the caller's stack, or in its allocations, is known only at the call.
    """
    pairs = [(argument, parameter)]
    depths = {pairs[0]: 0}
    for value, node in pairs:  # grows as it is read
        holder, start = value
        if not isinstance(holder, (Frame, Allocation)) or depths[value, node] == _DEEPEST_CAPTURE:
            continue
        for offset, loaded in loads_through(node):
            place = holder, start + offset
            held = state.memory.get(place)
            if held and (held, loaded) not in depths:
                state.hooks.escapes.note_load(place)
                depths[held, loaded] = depths[value, node] + 1
                pairs.append((held, loaded))
    return pairs


def loads_through(pointer: Node) -> list[tuple[int, Node]]:
    """List, with their offsets, the words that a function and its callees load from a pointer.

    A word that a function writes before it hands the pointer on is no longer its caller's.
    """
    loads = []
    aliases, seen = [(0, pointer, _NO_WORDS)], {pointer}
    for start, alias, written in aliases:  # grows as it is read
        for offset, loaded in alias.loads.items():
            if start + offset not in written:
                loads.append((start + offset, loaded))
        if alias.links:
            written = written | _words_written(alias, start)
        for step, target in alias.links:
            if target not in seen and len(aliases) < _MOST_ALIASES:
                seen.add(target)
                aliases.append((start + step, target, written))
    return loads


def _words_written(pointer: Node, start: int) -> set[int]:
    """Return the offsets of the words that are written through a pointer, counted from `start`."""
    words: set[int] = set()
    for offset, width, is_write in pointer.accesses:
        if is_write:
            words.update(range(start + offset, start + offset + width, WORD))
    return words
