"""Guesses what a library may use where the types of its values cannot be followed.

Each guess is a use that the code may or may not have, so a change in it is never a proof.
"""

from collections.abc import Iterator

from abicheck.abi import names
from abicheck.isa.flow.values import CallSite, Node
from abicheck.layout import lookalikes
from abicheck.layout.casts import Cast
from abicheck.layout.recorded_layouts import RecordedLayouts
from abicheck.layout.trace import Trace
from abicheck.layout.uses import LayoutUse


class Doubts:
    """What a type inference notes as it goes, and the uses that are then guessed from that."""

    def __init__(self, trace: Trace, layouts: RecordedLayouts) -> None:
        self._trace, self._layouts = trace, layouts
        # The first two have each value with a class that it points to.
        self.class_pointers: set[tuple[Node, str]] = set()
        self.out_of_sight: list[tuple[Node, str]] = []
        self.calls_to_tensorflow: set[CallSite] = set()  # those through its vtables
        self.casts: list[tuple[Node, Cast]] = []

    def guessed_uses(self) -> Iterator[LayoutUse]:
        """Yield each use that the library may have, though no typed value shows it."""
        yield from self._after_casts()
        yield from self._of_lost_pointers()
        yield from self._of_untyped_contexts()
        yield from self._of_unread_subclasses()

    def _after_casts(self) -> Iterator[LayoutUse]:
        """Yield the uses of each class of TensorFlow's that an object may have been cast to."""
        if not self.casts:
            return
        subclassed = self._subclassed_by_library()
        for node, cast in self.casts:
            subclasses = self._layouts.subclasses_of(cast.base)
            if any((node, name) in self.class_pointers for name in subclasses):
                continue  # it was typed by another way, which names the class
            if cast.base in subclassed:  # the library's own class, unless it names another
                subclasses = [name for name in subclasses if name in self._trace.named_classes]
            for name in subclasses:
                layout = self._layouts.of_class(name)
                if layout and cast.could_be_to(layout):
                    yield from cast.uses_of(name)

    def _subclassed_by_library(self) -> set[str]:
        """Name the known classes from which one of the library's own classes derives."""
        subclassed: set[str] = set()
        for lineage in self._trace.lines.values():
            base, layout = self._layouts.nearest_known(lineage)
            if layout and base != lineage[0]:
                subclassed.update([base, *layout.bases])
        return subclassed

    def _of_lost_pointers(self) -> Iterator[LayoutUse]:
        """Yield a use of each class whose objects go to code that was not followed."""
        for node, name in self.out_of_sight:
            calls = self._trace.blind_calls.get(node, ())
            is_lost = node in self._trace.lost or not self.calls_to_tensorflow.issuperset(calls)
            if is_lost and names.is_tf_class(name):
                yield LayoutUse(name, "lost")

    def _of_untyped_contexts(self) -> Iterator[LayoutUse]:
        """Yield what each untyped parameter would use, if it is the context that it looks like."""
        has_kernel = any(name == lookalikes.CONTEXT for _, name in self.class_pointers)
        if not has_kernel:
            return
        typed = {node for node, _ in self.class_pointers}
        untyped = [node for node in self._trace.possible_contexts if node not in typed]
        yield from lookalikes.uses_if_contexts(untyped, self._layouts)

    def _of_unread_subclasses(self) -> Iterator[LayoutUse]:
        """Yield an override of every slot in each base whose subclass's vtable was not read.

        That is so for a virtual base, and for a library that was built without RTTI.
        """
        seen: set[str] = set()
        for lineage in {method.line for method in self._trace.methods}:
            seen.update(lineage)
        for base in self._trace.constructed_bases - seen:
            layout = self._layouts.of_class(base)
            if layout and names.is_tf_class(base):
                for slot in range(len(layout.slots)):
                    yield LayoutUse(base, "override", slot)
