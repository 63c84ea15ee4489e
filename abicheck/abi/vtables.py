"""The virtual methods of TensorFlow's classes, as its own binaries lay them out."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from abicheck.abi import names
from abicheck.binary.model import Binary
from abicheck.cxx.classes import Class, Vtable, read_classes
from abicheck.cxx.mangling import member_name, plain_name


@dataclass(frozen=True)
class VtableLayout:
    methods: tuple[str, ...]  # the name in each slot that is certainly this class's, or ""
    max_slots: int  # it cannot have more slots than its shortest subclass
    bases: tuple[tuple[str, int], ...]

    def encode(self) -> str:
        return json.dumps([self.methods, self.max_slots, self.bases], separators=(",", ":"))

    @staticmethod
    def decode(text: str) -> "VtableLayout":
        methods, max_slots, bases = json.loads(text)
        return VtableLayout(tuple(methods), max_slots, tuple(map(tuple, bases)))


def is_exposed(class_name: str) -> bool:
    """Whether an extension could derive from this class and hand the object to TensorFlow."""
    return names.is_cxx_symbol(f"_ZTI{class_name}") and "_GLOBAL__N_" not in class_name


def read_layouts(binary: Binary) -> dict[str, VtableLayout]:
    views: dict[Class, list[Vtable]] = defaultdict(list)
    pointers = binary.read_pointers()
    for found in read_classes(binary, pointers, lambda c: is_exposed(c.name), with_roots=True):
        for ancestor, offset in found.lineage():
            if offset in found.vtables and not ancestor.imported and is_exposed(ancestor.name):
                views[ancestor].append(found.vtables[offset])
    return {found.name: _layout(found, vtables) for found, vtables in views.items()}


def _layout(found: Class, views: Sequence[Vtable]) -> VtableLayout:
    """A class such as ResourceBase has no vtable, and is seen only through its subclasses'."""
    max_slots = min(len(view.slots) for view in views)
    own = found.vtables.get(0)
    if own and own.exact:
        size = max_slots = len(own.slots)
    else:
        owners = [base.type.name for base in found.lineage() if base.offset == 0]
        size = next(
            (
                slot + 1
                for slot in reversed(range(max_slots))
                for symbol in {view.slots[slot] for view in views}
                if any(member_name(symbol, owner) for owner in owners)
            ),
            0,
        )
    methods = []
    for slot in range(size):
        candidates = (plain_name(view.slots[slot]) for view in views if slot < len(view.slots))
        methods.append(next(filter(None, candidates), ""))
    bases = tuple((base.name, offset) for base, offset in found.bases if offset is not None)
    return VtableLayout(tuple(methods), max_slots, bases)
