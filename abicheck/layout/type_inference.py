"""Gives types to the values in a library's trace, as if it had been built for one release.

Types start at the places where TensorFlow's API fixes them: the parameters of virtual methods,
the arguments and results of imported functions, and allocations. They then spread along the data
flow. Each operation on a typed value is recorded as a use, and judged as fitting or not.
"""

from collections.abc import Hashable, Iterator
from enum import IntEnum, auto

from abicheck.abi import names
from abicheck.binary.model import WORD
from abicheck.isa.flow.indirect_calls import virtual_calls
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
from abicheck.layout.casts import Cast
from abicheck.layout.doubts import Doubts
from abicheck.layout.fit import Fit, access_fits
from abicheck.layout.model import NUMBER, OPAQUE, POINTER, VTABLE, ClassLayout, Layouts, Signature
from abicheck.layout.recorded_layouts import RecordedLayouts
from abicheck.layout.trace import (
    Construction,
    Lineage,
    ShapeFunction,
    Trace,
    VirtualMethod,
    class_name,
)
from abicheck.layout.uses import LayoutUse

_RESOURCE = "tensorflow::ResourceBase"  # what a look-up returns, for the caller to cast
_OUT_PARAMETER = 2 * POINTER
_NEVER_IN_ARRAYS = 128  # the size from which a class is not indexed
_FARTHEST_OFFSET = 1 << 12
_MOST_OFFSETS = 8  # of one type in one value. A recursive function would give it every one


class Origin(IntEnum):
    """How a value came by its type, and so how much a misfit proves."""

    HOST = auto()  # TensorFlow handed it over
    OWN = auto()  # it is an object of the library's, or is reached from one
    USE = auto()  # it is passed as that type, and may be more than that
    STACK = auto()  # the same, in a slot that other variables use too: it proves nothing


class TypeInference:
    """The types of a trace's values under one release's layouts, worked out on construction.

    `fit` says how well they explain the code, and `uses()` what the code then relies on.
    Throughout, a `kind` is a type as `model.py` spells it, so `kind[1:]` is what a pointer points
    to.
    """

    def __init__(self, trace: Trace, layouts: Layouts) -> None:
        self.fit = Fit()
        self._trace, self._layouts = trace, RecordedLayouts(layouts)
        self._uses: dict[LayoutUse, bool] = {}  # with whether it is only on objects of its own
        self._private_classes: set[str] = set()  # whose vtable is the library's own
        self._passed_as = self._find_passed_values()
        # The offsets that have been handled: by node, type and origin, and by node and type
        self._typed: dict[Hashable, tuple[int, ...]] = {}
        self._traced_back: dict[Hashable, tuple[int, ...]] = {}
        self._pending: list[tuple[Node, str, int, Origin]] = []  # the arguments for `_visit`
        self._doubts = Doubts(trace, self._layouts)

        for method in trace.methods:
            self._type_parameters(method)
        for function in trace.shape_functions:
            self._type_shape_function(function)
        for call in trace.calls:
            self._type_import(call)
        for construction in trace.constructions:
            self._type_allocation(construction)
        while self._pending:
            self._visit(*self._pending.pop())
        self._uses |= dict.fromkeys(self._doubts.guessed_uses(), False)
        del self._typed, self._traced_back, self._passed_as, self._doubts  # most of its memory

    def holds_for(self, layouts: Layouts) -> bool:
        """Whether other layouts would give the very same inference."""
        return self._layouts.agree_with(layouts)

    def uses(self) -> list[LayoutUse]:
        """List the sizes, members and slots that the library has to share with TensorFlow."""
        shared = []
        for use, is_on_own_objects in self._uses.items():
            # A class that the library makes for itself, with its own methods, may differ freely.
            if not (is_on_own_objects and use.owner in self._private_classes):
                shared.append(use)
        return sorted(shared)

    # Where types start

    def _find_passed_values(self) -> dict[Node, list[tuple[int, str]]]:
        """Map each value that is passed to an import to its offsets, and the types taken there."""
        passed: dict[Node, list[tuple[int, str]]] = {}
        for call in self._trace.calls:
            if signature := self._layouts.signature(call.symbol):
                for (node, offset), kind in self._pointer_arguments(call, signature):
                    passed.setdefault(node, []).append((offset, kind))
        return passed

    def _pointer_arguments(self, call: CallSite, method: Signature) -> Iterator[tuple[Value, str]]:
        """Yield each non-constant argument that a method takes as a pointer, with that type."""
        for number, kind in arguments.by_position(method, self._trace.convention).items():
            value = call.arguments[number]
            if value and not isinstance(value[0], ConstantBase) and kind.startswith(POINTER):
                yield value, kind

    def _type_parameters(self, method: VirtualMethod) -> None:
        """Type the parameters of a method that overrides one of TensorFlow's."""
        base, layout = self._layouts.nearest_known(method.line)
        if not layout or method.slot >= len(layout.slots):
            return
        signature, convention = layout.slots[method.slot], self._trace.convention
        if not signature:
            return
        self._record_use(LayoutUse(base, "override", method.slot), Origin.OWN)
        for number, kind in arguments.by_position(signature, convention).items():
            if number == arguments.receiver_of(signature, convention):
                self._give_type(method.parameters[number], POINTER + base, 0, Origin.OWN)
            else:
                self._give_type(method.parameters[number], kind, 0, Origin.HOST)

    def _type_shape_function(self, function: ShapeFunction) -> None:
        """Type the context that a shape function is given."""
        signature = arguments.SHAPE_INVOKER if function.is_invoker else arguments.SHAPE_FUNCTION
        for number, kind in arguments.by_position(signature, self._trace.convention).items():
            self._give_type(function.parameters[number], kind, 0, Origin.HOST)

    def _type_import(self, call: CallSite) -> None:
        """Type the values around a call to an import: a `dynamic_cast`, or a known function."""
        if call.symbol == "__dynamic_cast":
            self._give_type(call.result, POINTER + self._mentioned_class(call), 0, Origin.HOST)
        elif signature := self._layouts.signature(call.symbol):
            self._type_call(call, signature)

    def _type_call(self, call: CallSite, signature: Signature) -> None:
        """Type a call's arguments, its result, and what it writes to the caller's stack."""
        for value, kind in self._pointer_arguments(call, signature):
            self._trace_back(value, kind)
        if not signature.is_indirect:
            self._give_type(call.result, signature.result, 0, Origin.HOST)
        kinds = arguments.by_position(signature, self._trace.convention)
        for number, output in call.outputs.items():
            kind = kinds.get(number, "")
            if kind == _OUT_PARAMETER + _RESOURCE:
                kind = _OUT_PARAMETER + self._resource_class(call)
            if kind.startswith(POINTER):
                self._give_type(output, self._layouts.type_of_word(kind[1:], 0), 0, Origin.HOST)

    def _mentioned_class(self, call: CallSite) -> str:
        """Name the known class whose typeinfo the code used last before a call, or return ""."""
        if not call.mention:
            return ""
        lineage = self._trace.lines.get(call.mention) or (class_name(call.mention),)
        return self._layouts.nearest_known(lineage)[0]

    def _resource_class(self, call: CallSite) -> str:
        """Name the class that a looked-up resource is cast to."""
        name = self._mentioned_class(call)
        layout = self._layouts.of_class(name)
        if layout and _RESOURCE in layout.bases:
            return name
        return _RESOURCE

    def _trace_back(self, value: Value, kind: str) -> None:
        """Give the type that a value is passed as to the value, and to all that it came from."""
        layout = self._layouts.of_class(kind[1:])
        is_output = kind.startswith(_OUT_PARAMETER)
        if not (layout or is_output):
            return
        pending = [value]
        while pending:
            node, offset = pending.pop()
            is_on_stack = isinstance(node, Frame)
            if not _add_if_new(self._traced_back, (node, kind), offset):
                continue
            if is_on_stack and is_output:  # which is followed from the call that fills it
                continue
            if is_on_stack:
                origin = Origin.STACK
            elif node in self._trace.tensorflows_results and not offset:
                origin = Origin.HOST
            else:
                origin = Origin.USE
            self._give_type(node, kind, -offset, origin)
            for source, step in node.sources:
                pending.append((source, offset + step))
            is_made_here = is_on_stack or isinstance(node, Allocation)
            if layout and is_made_here and not layout.slots:
                self._record_use(LayoutUse(kind[1:], "size"), Origin.USE)

    def _type_allocation(self, construction: Construction) -> None:
        """Type an allocation as the most derived class that is constructed in it, and judge it."""
        allocation = construction.allocation
        lineage = max(construction.lines, key=self._count_bases)
        base, layout = self._layouts.nearest_known(lineage)
        if not layout:
            return
        self._give_type(allocation, POINTER + base, 0, Origin.OWN)
        if base == lineage[0]:
            if lineage in construction.own:
                self._private_classes.add(base)
            self._record_use(LayoutUse(base, "size"), Origin.OWN)
            self._judge((allocation, "size"), allocation.size == layout.size, Origin.OWN)
        else:
            self._record_use(LayoutUse(base, "base"), Origin.OWN)
            self._judge((allocation, "size"), allocation.size >= layout.size, Origin.OWN)

    def _count_bases(self, lineage: Lineage) -> int:
        """Count the bases of a class, the library's own and TensorFlow's."""
        base, layout = self._layouts.nearest_known(lineage)
        if not layout:
            return 0
        return lineage.index(base) + len(layout.bases)

    # How types spread

    def _give_type(self, node: Node, kind: str, offset: int, origin: Origin) -> None:
        """Note that a node is a value of type `kind`, plus `offset`, to be visited later."""
        if not kind.startswith((POINTER, VTABLE, NUMBER)):
            return
        is_used = node.accesses or node.links or node.loads or node.is_number
        if not (is_used or node in self._passed_as or self._may_be_lost(node)):
            return
        if _add_if_new(self._typed, (node, kind, origin), offset):
            self._pending.append((node, kind, offset, origin))

    def _visit(self, node: Node, kind: str, offset: int, origin: Origin) -> None:
        """Pass a node's type on to those that it flows into, and judge what is done with it."""
        for step, target in node.links:
            target_offset = offset + step
            if origin is Origin.HOST or abs(target_offset) < _FARTHEST_OFFSET:
                target_offset = max(min(target_offset, _FARTHEST_OFFSET), -_FARTHEST_OFFSET)
                self._give_type(target, kind, target_offset, origin)
        is_pointer = kind.startswith((POINTER, VTABLE))
        if (is_pointer or kind == NUMBER) and origin is not Origin.USE:
            if node.accesses or node in self._passed_as:
                self._judge((node, "is a pointer"), is_pointer, origin)
            if node.is_number and kind != POINTER + OPAQUE:
                self._judge((node, "is a number"), not is_pointer, origin)
        if kind.startswith(VTABLE):
            self._visit_vtable(node, kind[1:], origin)
        elif kind.startswith(POINTER):
            self._visit_pointer(node, kind[1:], offset, origin)

    def _visit_pointer(self, node: Node, kind: str, start: int, origin: Origin) -> None:
        """Judge the uses of a pointer `start` bytes into a `kind`, and type the words it loads."""
        if layout := self._layouts.of_class(kind):
            self._doubts.class_pointers.add((node, kind))
            for access in node.accesses:
                self._judge_access(node, access, kind, layout, start, origin)
            if origin is Origin.HOST and not start and self._may_be_lost(node):
                self._doubts.out_of_sight.append((node, kind))
            if origin is Origin.HOST and not start and not layout.slots:
                for call in _virtual_calls_on(node):  # on a class that has no virtual method
                    self._judge(call, False, origin)
            if origin is Origin.HOST and layout.slots and names.is_tf_class(kind):
                cast = Cast.of(node, start, kind, layout, self._passed_as.get(node, ()))
                if cast:
                    self._doubts.casts.append((node, cast))
            if origin is not Origin.USE:
                self._judge_passed_parts(node, kind, layout, start, origin)
        origin_of_members = Origin.HOST if origin is Origin.USE else origin
        for offset, loaded in node.loads.items():
            member_type = self._layouts.type_of_word(kind, offset + start)
            self._give_type(loaded, member_type, 0, origin_of_members)

    def _visit_vtable(self, node: Node, owner: str, origin: Origin) -> None:
        """Record, judge and type each virtual call made through a pointer to `owner`'s vtable."""
        layout = self._layouts.of_class(owner)
        slots = layout.slots if layout else []
        for offset, function in node.loads.items():
            self._doubts.calls_to_tensorflow.update(function.calls)
            slot, is_misaligned = divmod(offset, WORD)
            if slot >= len(slots):  # a subclass's, to which the object may have been cast
                if origin is Origin.HOST:
                    self.fit.past_the_end_of |= dict.fromkeys(function.calls, owner)
                continue
            if slot < 0 or is_misaligned:
                continue
            method = slots[slot]
            if not method:
                continue
            for call in function.calls:
                self._record_use(LayoutUse(owner, "slot", slot), origin)
                self._judge(call, self._call_fits(call, method, node), origin, owner)
                self._type_call(call, method)

    # What is recorded

    def _may_be_lost(self, node: Node) -> bool:
        """Whether a value is stored out of sight, or is given to a call through a pointer."""
        return node in self._trace.lost or node in self._trace.blind_calls

    def _judge_access(
        self, node: Node, access: Access, kind: str, layout: ClassLayout, start: int, origin: Origin
    ) -> None:
        """Record and judge a load or a store through a pointer `start` bytes into a `kind`."""
        distance, width, is_write = access
        offset, operation = start + distance, (node, access)
        if 0 <= offset < layout.data_size:
            self._record_use(LayoutUse(kind, "member", offset, width), origin)
            fits = access_fits(layout, offset, width, is_write)
            if fits is None:
                return
            self._judge(operation, fits, origin, kind)
            if origin is Origin.STACK and _is_left_by_a_callee(node, access):
                if fits:
                    self.fit.explained_on_stack.add(operation)
                else:
                    self.fit.contradicted_on_stack.add(operation)
        elif origin is Origin.HOST and layout.slots:
            self.fit.past_the_end_of[operation] = kind
        elif origin is Origin.HOST and layout.size >= _NEVER_IN_ARRAYS:
            self._judge(operation, False, origin)

    def _judge_passed_parts(
        self, node: Node, kind: str, layout: ClassLayout, start: int, origin: Origin
    ) -> None:
        """Judge each address within an object that is passed as a pointer to some class."""
        for step, pointer_type in self._passed_as.get(node, ()):
            offset, part = start + step, pointer_type[1:]
            if not 0 <= offset < layout.data_size:
                continue
            if offset:
                self._record_use(LayoutUse(kind, "address", offset, 1), origin)
            part_layout = self._layouts.of_class(part)
            if part_layout and "<" not in part:
                is_cast = not offset and kind in (part, *part_layout.bases)
                fits = is_cast or offset in layout.parts.get(part, ())
                self._judge((node, step, part), fits, origin)

    def _call_fits(self, call: CallSite, method: Signature, vtable: Node) -> bool:
        """Whether a virtual call sets the method's arguments and no others, `this` among them."""
        convention = self._trace.convention
        taken = arguments.by_position(method, convention).keys()
        sets_too_many = bool(set(call.given) - taken)
        if sets_too_many or any(call.arguments[number] is UNSET for number in taken):
            return False
        if vtable.source not in call.arguments:
            return True
        return call.arguments.index(vtable.source) == arguments.receiver_of(method, convention)

    def _judge(self, operation: Hashable, fits: bool, origin: Origin, kind: str = "") -> None:
        """Count an operation as explained, by class `kind` if given, or as contradicted.

        An operation on a stack slot is not counted, since other variables use the slot too.
        """
        if origin is Origin.STACK:
            return
        if not fits:
            self.fit.contradicted.add(operation)
            return
        self.fit.explained.add(operation)
        if kind:
            self.fit.explaining_classes.setdefault(operation, set()).add(kind)

    def _record_use(self, use: LayoutUse, origin: Origin) -> None:
        """Keep a use of a class of TensorFlow's, with whether it is only on the library's own."""
        if names.is_tf_class(use.owner):
            self._uses[use] = self._uses.get(use, True) and origin is Origin.OWN


def _add_if_new(seen: dict[Hashable, tuple[int, ...]], key: Hashable, offset: int) -> bool:
    """Add an offset to those `seen` for a key, unless it is there or there are too many."""
    offsets = seen.get(key, ())
    if offset in offsets or len(offsets) >= _MOST_OFFSETS:
        return False
    seen[key] = (*offsets, offset)
    return True


def _is_left_by_a_callee(node: Node, access: Access) -> bool:
    """Whether an access reads a stack slot that its own function never writes."""
    if not isinstance(node, Frame):
        return False
    start, width, _ = access
    for other_start, other_width, is_write in node.accesses:
        if is_write and other_start < start + width and start < other_start + other_width:
            return False
    return True


def _virtual_calls_on(node: Node) -> Iterator[CallSite]:
    """Yield the calls that go through a value's first word, and that are given the value."""
    for _offset, call in virtual_calls(node):
        if (node, 0) in call.arguments[:2]:
            yield call
