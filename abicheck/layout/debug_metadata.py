"""Reads class layouts from the debug metadata in LLVM's textual IR.

It says what DWARF would, and is read ten times as fast. The format is the pinned Clang's.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from abicheck.abi import names
from abicheck.binary.model import WORD
from abicheck.cxx.mangling import DESTRUCTOR
from abicheck.errors import Unreadable
from abicheck.layout.model import (
    COPY,
    NUMBER,
    OPAQUE,
    PAIR,
    POINTER,
    VTABLE,
    ClassLayout,
    ComputedLayouts,
    Member,
    Signature,
)

_LINE = re.compile(r"^(!\d+) = (?:distinct )?!(.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_CLASSES = ("class_type", "structure_type", "union_type")
_FLOAT = "float"  # a number that travels in a vector register
_LONGEST_NAME, _MOST_SLOTS = 100, 10_000
DebugNode = dict[str, str]


def read_layouts(ir: str, is_exported: Callable[[str], bool]) -> ComputedLayouts:
    """TensorFlow's classes, those that they point to, and the methods that it exports."""
    try:
        return _read(_Reader(ir), is_exported)
    except (LookupError, ValueError, RecursionError) as error:
        raise Unreadable("Clang's account of TensorFlow's classes is not understood") from error


def _read(reader: "_Reader", is_exported: Callable[[str], bool]) -> ComputedLayouts:
    computed = ComputedLayouts({}, {})
    for reference in reader.classes.values():
        for method in reader.elements(reference, "DISubprogram"):
            if (symbol := method.get("linkageName")) and is_exported(symbol):
                computed.functions[symbol] = reader.signature(method)
    pending = [name for name in reader.classes if names.is_tf_class(name) and "<" not in name]
    pending += [kind for each in computed.functions.values() for kind in _types_of(each)]
    while pending:
        name = pending.pop().lstrip(POINTER + VTABLE)
        if name in reader.classes and name not in computed.classes:
            layout = computed.classes[name] = reader.layout(reader.classes[name])
            pending += [member.type for member in layout.members]
            pending += [kind for slot in layout.slots if slot for kind in _types_of(slot)]
    return computed


def _types_of(signature: Signature) -> list[str]:
    return [*signature.parameters, signature.result]


class _Reader:
    def __init__(self, ir: str) -> None:
        self._lines = dict(_LINE.findall(ir))
        self._node, self._name, self.layout = (
            cache(self._parse),
            cache(self._qualify),
            cache(self._lay),
        )
        self.classes = {
            self._name(reference): reference
            for reference, line in self._lines.items()
            if line.startswith("DICompositeType") and self._is_class(reference)
        }

    def elements(self, reference: str, kind: str) -> Iterator[DebugNode]:
        nodes = map(self._node, self._list(self._node(reference).get("elements", "")))
        return (node for node in nodes if kind in (node["kind"], node["tag"]))

    def signature(self, method: DebugNode) -> Signature:
        result, *parameters = self._list(self._node(method["type"])["types"])
        passings = [kind for each in parameters if (kind := self._passing(each))]
        returned = self._passing(result)
        is_indirect = self._is_class(self._bare(result)) and returned not in ("", NUMBER, PAIR)
        name = DESTRUCTOR if method["name"].startswith("~") else method["name"]
        has_this = "DIFlagStaticMember" not in method.get("flags", "")
        kind = self._type(result) if is_indirect or returned.startswith(POINTER) else OPAQUE
        return Signature(name, has_this, passings, kind, is_indirect)

    def _parse(self, reference: str) -> DebugNode:
        line = self._lines.get(reference, "")
        fields = {key: value.strip('"') for key, value in _FIELD.findall(line)}
        tag = fields.get("tag", "").removeprefix("DW_TAG_")
        return fields | {"kind": line.partition("(")[0], "tag": tag}

    def _list(self, reference: str) -> list[str]:
        return re.findall(r"!\d+|null", self._lines.get(reference, ""))

    def _bare(self, reference: str) -> str:
        node = self._node(reference)
        return self._bare(node.get("baseType", "")) if node["tag"] in _ALIASES else reference

    def _is_class(self, reference: str) -> bool:
        node = self._node(reference)
        return node["tag"] in _CLASSES and "DIFlagFwdDecl" not in node.get("flags", "")

    def _size(self, reference: str) -> int:
        return int(self._node(self._bare(reference)).get("size", 0)) // 8

    def _qualify(self, reference: str) -> str:
        node = self._node(reference)
        scope = node.get("scope", "")
        is_nested = self._node(scope)["kind"] in ("DINamespace", "DICompositeType")
        name = f"{self._name(scope)}::" if is_nested else ""
        name = names.without_abseil_namespace(name + node.get("name", f"({node.get('line')})"))
        if len(name) > _LONGEST_NAME:
            return f"{name[:60]}<{hashlib.sha256(name.encode()).hexdigest()[:8]}>"
        return name

    def _type(self, reference: str) -> str:
        reference = self._bare(reference)
        node = self._node(reference)
        if node["tag"] in _POINTERS:
            return POINTER + self._type(node.get("baseType", ""))
        if node["tag"] in _CLASSES:
            return self._name(reference)
        if node.get("encoding") == "DW_ATE_float":
            return _FLOAT
        return NUMBER if "encoding" in node or node["tag"] == "enumeration_type" else OPAQUE

    def _passing(self, reference: str) -> str:
        """How a value of this type travels, or "" if it takes no general register."""
        reference, kind = self._bare(reference), self._type(reference)
        if reference in ("", "null") or kind == _FLOAT:
            return ""
        if not self._is_class(reference):
            return kind if kind.startswith(POINTER) else NUMBER
        if "DIFlagTypePassByReference" in self._node(reference).get("flags", ""):
            return POINTER + kind
        if self._size(reference) > 2 * WORD:
            return COPY
        members = [m for m in self.layout(reference).members if m.type != _FLOAT]
        words = {byte // WORD for m in members for byte in (m.offset, m.offset + m.size - 1)}
        return ("", NUMBER, PAIR)[len(words)]

    def _lay(self, reference: str) -> ClassLayout:
        name, size = self._name(reference), self._size(reference)
        members: list[Member] = []
        parts: dict[str, list[int]] = defaultdict(list)
        bases, slots = [], dict[int, Signature | None]()
        fields = list(self.elements(reference, "member"))
        if self._node(reference)["tag"] == "union_type" and len(fields) > 1:
            return ClassLayout(size, [Member(0, size, OPAQUE, "")], {}, [], [])
        for field in [*self.elements(reference, "inheritance"), *fields]:
            flags, inner = field.get("flags", ""), self._bare(field["baseType"])
            if "DIFlagVirtual" in flags or "DIFlagStaticMember" in flags:
                continue
            offset, label = int(field.get("offset", 0)) // 8, field.get("name", "")
            if not self._is_class(inner):
                members.append(self._leaf(field, name))
                continue
            layout, inner_name = self.layout(inner), self._name(inner)
            for each in layout.members:
                path = ".".join(filter(None, [label, each.name]))
                members.append(Member(offset + each.offset, each.size, each.type, path))
            for part, offsets in {inner_name: [0], **layout.parts}.items():
                if "<" not in part:  # no signature that is compared names a template
                    parts[part] += [offset + each for each in offsets]
            if field["tag"] == "inheritance" and not offset and layout.members:
                bases, slots = [inner_name, *layout.bases], dict(enumerate(layout.slots))
        members.sort()
        if slots:
            members[0] = members[0]._replace(type=VTABLE + name)
        for method in self.elements(reference, "DISubprogram"):
            if "virtualIndex" in method and not int(method.get("thisAdjustment", 0)):
                slot, signature = int(method["virtualIndex"]), self.signature(method)
                # A destructor has a second slot, for the one that also frees the object.
                slots |= dict.fromkeys(
                    range(slot, slot + 1 + (signature.name == DESTRUCTOR)), signature
                )
        if (count := max(slots, default=-1) + 1) > _MOST_SLOTS:
            raise ValueError(f"{count} virtual methods")
        table = [slots.get(slot) for slot in range(count)]
        return ClassLayout(size, members, dict(parts), bases, table)

    def _leaf(self, field: DebugNode, owner: str) -> Member:
        name, first = field.get("name", ""), int(field.get("offset", 0))
        last = first + int(field.get("size", 0)) - 1  # both in bits
        kind = (
            OPAQUE if "DIFlagBitField" in field.get("flags", "") else self._type(field["baseType"])
        )
        if name.startswith("_vptr$"):
            name, kind = "vptr", VTABLE + owner
        return Member(first // 8, last // 8 - first // 8 + 1, kind, name)
