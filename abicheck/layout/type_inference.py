"""Reads a library's trace as if it had been built with one release's layouts."""

from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum, auto
from functools import cache, lru_cache, partial
from typing import TypeVar

from abicheck.abi import names
from abicheck.binary.model import WORD
from abicheck.isa.flow.values import (
    UNSET,
    Access,
    Allocation,
    CallSite,
    ConstantBase,
    Frame,
    Node,
    Value,
)
from abicheck.layout import arguments
from abicheck.layout.model import NUMBER, OPAQUE, POINTER, VTABLE, ClassLayout, Layouts, Signature
from abicheck.layout.trace import Construction, Lineage, Trace, class_name
from abicheck.layout.uses import LayoutUse

T = TypeVar("T")
_RESOURCE = "tensorflow::ResourceBase"  # what a look-up returns, for the caller to cast
_NEVER_IN_ARRAYS = 128  # the size from which a class is not indexed
_KNOWN = (POINTER, VTABLE, NUMBER)
_FARTHEST = 1 << 12
_MOST_OFFSETS = 8  # of one type in one value. A recursive function would give it every one


class TypeSource(IntEnum):
    """How a value came by its type, and so how much a misfit proves."""

    HOST = auto()  # TensorFlow handed it over
    OWN = auto()  # it is an object of the library's, or is reached from one
    USE = auto()  # it is passed as that type, and may be more than that
    STACK = auto()  # the same, in a slot that other variables use too: it proves nothing


class _Consulted:
    """Layouts that remember what they were asked, which is all that an inference depends on."""

    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._classes: list[str] = []
        self._functions: list[str] = []
        self.of_class = cache(partial(_noted, self._classes, layouts.of_class))
        self.of_function = partial(_noted, self._functions, layouts.of_function)

    def agree_with(self, other: Layouts) -> bool:
        own = self._layouts
        return all(own.of_class(x) is other.of_class(x) for x in self._classes) and all(
            own.of_function(x) == other.of_function(x) for x in self._functions
        )


def _noted(asked: list[str], look_up: Callable[[str], T], name: str) -> T:
    asked.append(name)
    return look_up(name)


class TypeInference:
    def __init__(self, trace: Trace, layouts: Layouts) -> None:
        self._trace, self._layouts = trace, _Consulted(layouts)
        self._signature = cache(self._signature_of)
        # Uses of a value that its type explains, and uses that it rules out
        self.fits: set[Hashable] = set()
        self.misfits: set[Hashable] = set()
        # The same for what a callee left on the stack, which counts only in a tie
        self.stack_fits: set[Hashable] = set()
        self.stack_misfits: set[Hashable] = set()
        # By use, the classes that explain it, or else the class that it lies past the end of
        self._explained: dict[Hashable, set[str]] = {}
        self._strays: dict[Hashable, str] = {}
        self._results = trace.tensorflows_results
        self._uses: dict[LayoutUse, bool] = {}  # and whether only on objects of its own
        self._private: set[str] = set()
        self._passed = self._passed_arguments()
        self._seen: dict[Hashable, tuple[int, ...]] = {}
        self._inferred: dict[Hashable, tuple[int, ...]] = {}
        self._pending: list[tuple[Node, str, int, TypeSource]] = []
        self._start()
        while self._pending:
            self._visit(*self._pending.pop())
        self.misfits -= self.fits
        del self._seen, self._inferred, self._passed  # most of its memory

    def holds_for(self, layouts: Layouts) -> bool:
        """Whether these would give the very same inference."""
        return self._layouts.agree_with(layouts)

    def uses(self) -> list[LayoutUse]:
        """A class that the library makes for itself, with its own methods, may differ freely."""
        found = self._uses.items()
        return sorted(r for r, is_own in found if not (is_own and r.owner in self._private))

    def count_against(self, other: "TypeInference") -> int:
        """The uses that this reading fails on, and that another explains.

        A use past the end of a class may be of a subclass, unless the other needs no cast for it
        and takes the value for something else altogether.
        """
        strays = self._strays.items()
        needless = {use for use, kind in strays if kind not in other._explained.get(use, {kind})}
        return len((self.misfits | needless - self.fits) & other.fits)

    def is_doubted_beside(self, other: "TypeInference") -> bool:
        """Whether the stack speaks for the other reading, and nowhere for this one."""

        def against(one: TypeInference, rival: TypeInference) -> bool:
            return not (one.stack_misfits - one.stack_fits).isdisjoint(rival.stack_fits)

        return against(self, other) and not against(other, self)

    def _signature_of(self, symbol: str) -> Signature | None:
        if not names.is_cxx_symbol(symbol):
            return None
        return self._layouts.of_function(symbol) or arguments.guessed_signature(symbol)

    def _passed_arguments(self) -> dict[Node, list[tuple[int, str]]]:
        passed: dict[Node, list[tuple[int, str]]] = {}
        for call in self._trace.calls:
            method = self._signature(call.symbol)
            for (node, offset), kind in self._typed_arguments(call, method) if method else ():
                passed.setdefault(node, []).append((offset, kind))
        return passed

    def _typed_arguments(self, call: CallSite, method: Signature) -> Iterator[tuple[Value, str]]:
        for number, kind in arguments.by_position(method, self._trace.convention).items():
            value = call.arguments[number]
            if value and not isinstance(value[0], ConstantBase) and kind.startswith(POINTER):
                yield value, kind

    def _start(self) -> None:
        trace = self._trace
        for line, slot, parameters in trace.methods:
            base, layout = self._nearest(line)
            if layout and slot < len(layout.slots) and (method := layout.slots[slot]):
                receiver = arguments.receiver_of(method, trace.convention)
                for number, kind in arguments.by_position(method, trace.convention).items():
                    if number == receiver:
                        self._type(parameters[number], POINTER + base, 0, TypeSource.OWN)
                    else:
                        self._type(parameters[number], kind, 0, TypeSource.HOST)
        for call in trace.calls:
            if call.symbol == "__dynamic_cast":
                self._type(call.result, POINTER + self._mentioned(call), 0, TypeSource.HOST)
            elif signature := self._signature(call.symbol):
                self._follow(call, signature)
        for construction in trace.constructions:
            self._weigh(construction)

    def _nearest(self, line: Lineage) -> tuple[str, ClassLayout | None]:
        known = ((name, self._layouts.of_class(name)) for name in line)
        return next(((name, layout) for name, layout in known if layout), ("", None))

    def _mentioned(self, call: CallSite) -> str:
        line = self._trace.lines.get(call.mention) or (class_name(call.mention),)
        return self._nearest(line)[0] if call.mention else ""

    def _follow(self, call: CallSite, signature: Signature) -> None:
        """Type what a call takes and gives."""
        for value, kind in self._typed_arguments(call, signature):
            self._infer(value, kind)
        if not signature.is_indirect:
            self._type(call.result, signature.result, 0, TypeSource.HOST)
        kinds = arguments.by_position(signature, self._trace.convention)
        for number, output in call.outputs.items():
            kind = kinds.get(number, "")
            if kind == 2 * POINTER + _RESOURCE:
                cast = self._layouts.of_class(name := self._mentioned(call))
                kind = 2 * POINTER + name if cast and _RESOURCE in cast.bases else kind
            if kind.startswith(POINTER):
                self._type(output, self._word_in(kind[1:], 0), 0, TypeSource.HOST)

    def _infer(self, value: Value, kind: str) -> None:
        """A value that is passed as a type has it, and so has whatever it came from."""
        layout = self._layouts.of_class(kind[1:])
        pending = [value] if layout or kind.startswith(2 * POINTER) else []
        while pending:
            node, offset = pending.pop()
            if _is_new(offset, self._inferred, (node, kind)):
                is_stack = isinstance(node, Frame)
                if is_stack and kind.startswith(2 * POINTER):
                    continue  # an output, which is followed from the call that fills it
                source = TypeSource.HOST if node in self._results and not offset else TypeSource.USE
                self._type(node, kind, -offset, TypeSource.STACK if is_stack else source)
                pending += ((source, offset + step) for source, step in node.sources)
                if layout and (is_stack or isinstance(node, Allocation)) and not layout.slots:
                    self._record_use(LayoutUse(kind[1:], "size"), TypeSource.USE)

    def _type(self, node: Node, kind: str, offset: int, source: TypeSource) -> None:
        """The node is a value of this type, plus the offset."""
        is_used = node.accesses or node.links or node.loads or node.is_number
        if kind[:1] not in _KNOWN or not (is_used or node in self._passed):
            return
        if _is_new(offset, self._seen, (node, kind, source)):
            self._pending.append((node, kind, offset, source))

    def _judge(self, use: Hashable, fits: bool | None, source: TypeSource, kind: str = "") -> None:
        if fits is not None and source is not TypeSource.STACK:
            (self.fits if fits else self.misfits).add(use)
            if fits and kind:
                self._explained.setdefault(use, set()).add(kind)

    def _record_use(self, use: LayoutUse, source: TypeSource) -> None:
        if names.is_tf_class(use.owner):
            self._uses[use] = self._uses.get(use, True) and source is TypeSource.OWN

    def _visit(self, node: Node, kind: str, offset: int, source: TypeSource) -> None:
        for step, target in node.links:
            if source is TypeSource.HOST or -_FARTHEST < offset + step < _FARTHEST:
                self._type(target, kind, max(min(offset + step, _FARTHEST), -_FARTHEST), source)
        is_pointer = kind.startswith((POINTER, VTABLE))
        if (is_pointer or kind == NUMBER) and source is not TypeSource.USE:
            if node.accesses or node in self._passed:
                self._judge((node, "is a pointer"), is_pointer, source)
            if node.is_number and kind != POINTER + OPAQUE:
                self._judge((node, "is a number"), not is_pointer, source)
        if kind.startswith(VTABLE):
            self._visit_vtable(node, kind[1:], source)
        elif kind.startswith(POINTER):
            self._visit_pointer(node, kind[1:], offset, source)

    def _word_in(self, kind: str, offset: int) -> str:
        """The type of the word at an offset in a value of this type."""
        layout = self._layouts.of_class(kind)
        if not layout:
            return kind if kind.startswith(POINTER) and not offset else OPAQUE
        found = layout.members_within(offset, 1)
        return found[0].type if found and found[0][:2] == (offset, WORD) else OPAQUE

    def _visit_pointer(self, node: Node, kind: str, start: int, source: TypeSource) -> None:
        inner = TypeSource.HOST if source is TypeSource.USE else source
        if layout := self._layouts.of_class(kind):
            for access in node.accesses:
                offset = access[0] + start
                if 0 <= offset < layout.data_size:
                    _, width, is_write = access
                    self._record_use(LayoutUse(kind, "member", offset, width), source)
                    fits = _fit(layout, offset, width, is_write)
                    self._judge((node, access), fits, source, kind)
                    if (
                        source is TypeSource.STACK
                        and fits is not None
                        and _is_left_by_a_callee(node, access)
                    ):
                        (self.stack_fits if fits else self.stack_misfits).add((node, access))
                elif (
                    source is TypeSource.HOST
                    and not layout.slots
                    and layout.size >= _NEVER_IN_ARRAYS
                ):
                    self._judge((node, access), False, source)
                elif source is TypeSource.HOST and layout.slots:
                    self._strays[node, access] = kind
            if source is TypeSource.HOST and not start and not layout.slots:
                for call in _virtual_calls(node):
                    self._judge(call, False, source)
            for step, passed in self._passed.get(node, ()) if source is not TypeSource.USE else ():
                if 0 <= start + step < layout.data_size:
                    self._weigh_part(node, step, passed[1:], kind, start + step, source)
        for offset, loaded in node.loads.items():
            self._type(loaded, self._word_in(kind, offset + start), 0, inner)

    def _weigh_part(
        self, node: Node, step: int, part: str, kind: str, at: int, source: TypeSource
    ) -> None:
        """The address of something within an object is passed as a pointer to class `part`."""
        whole, wanted = self._layouts.of_class(kind), self._layouts.of_class(part)
        if at:
            self._record_use(LayoutUse(kind, "address", at, 1), source)
        if whole and wanted and "<" not in part:
            is_cast = not at and kind in (part, *wanted.bases)
            self._judge((node, step, part), is_cast or at in whole.parts.get(part, ()), source)

    def _visit_vtable(self, node: Node, owner: str, source: TypeSource) -> None:
        layout = self._layouts.of_class(owner)
        slots = layout.slots if layout else []
        for offset, function in node.loads.items():
            slot = offset // WORD
            # A later slot is a subclass's, to which the object was cast.
            if 0 <= slot < len(slots) and (method := slots[slot]) and not offset % WORD:
                for call in function.calls:
                    self._record_use(LayoutUse(owner, "slot", slot), source)
                    self._judge(call, self._suits(call, method, node), source, owner)
                    self._follow(call, method)
            elif slot >= len(slots) and source is TypeSource.HOST:
                self._strays |= dict.fromkeys(function.calls, owner)

    def _suits(self, call: CallSite, method: Signature, vtable: Node) -> bool:
        convention = self._trace.convention
        taken = arguments.by_position(method, convention).keys()
        if {*call.given} - taken or any(call.arguments[number] is UNSET for number in taken):
            return False
        holders = [number for number, value in enumerate(call.arguments) if value == vtable.source]
        return not holders or holders[0] == arguments.receiver_of(method, convention)

    def _weigh(self, construction: Construction) -> None:
        """Judge an allocation's size, by the most derived class that is constructed in it."""
        allocation, line = construction.allocation, max(construction.lines, key=self._depth)
        base, layout = self._nearest(line)
        if not layout:
            return
        self._type(allocation, POINTER + base, 0, TypeSource.OWN)
        if base == line[0]:
            self._private |= {base} if line in construction.own else set()
            self._record_use(LayoutUse(base, "size"), TypeSource.OWN)
            self._judge((allocation, "size"), allocation.size == layout.size, TypeSource.OWN)
        else:
            self._record_use(LayoutUse(base, "base"), TypeSource.OWN)
            self._judge((allocation, "size"), allocation.size >= layout.size, TypeSource.OWN)

    def _depth(self, line: Lineage) -> int:
        base, layout = self._nearest(line)
        return line.index(base) + len(layout.bases) if layout else 0


def _is_new(offset: int, seen: dict[Hashable, tuple[int, ...]], key: Hashable) -> bool:
    offsets = seen.get(key, ())
    is_new = offset not in offsets and len(offsets) < _MOST_OFFSETS
    if is_new:
        seen[key] = (*offsets, offset)
    return is_new


def _is_left_by_a_callee(node: Node, access: Access) -> bool:
    """Whether it reads a stack slot that its function never writes, as it would a reused one."""
    start, width, _ = access
    writes = ((at, size) for at, size, is_write in node.accesses if is_write)
    return isinstance(node, Frame) and not any(
        at < start + width and start < at + size for at, size in writes
    )


def _virtual_calls(node: Node) -> Iterator[CallSite]:
    """Yield the calls that go through a value's first word, and that are given the value."""
    table = node.loads.get(0)
    for function in table.loads.values() if table else ():
        yield from (call for call in function.calls if (node, 0) in call.arguments[:2])


@lru_cache(maxsize=1 << 14)
def _fit(layout: ClassLayout, offset: int, width: int, is_write: bool) -> bool | None:
    """Whether an access suits the members there. None where a compiler may have done anything."""
    members = layout.members_within(offset, width)
    if not members or members[0].offset > offset:  # padding, which only a wide copy touches
        return None if is_write or width > WORD else False
    first, last = members[0], members[-1]
    if (first.offset, first.size) == (offset, width):
        return True
    if width > WORD or first.type == OPAQUE:
        return None
    if width < first.size:
        is_pointer = first.type.startswith((POINTER, VTABLE))
        if first.offset == offset:
            return not is_pointer
        return False if is_pointer and not is_write else None  # clearing may start anywhere
    return None if is_write or last.offset + last.size == offset + width else False
