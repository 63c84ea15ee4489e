"""Writes a copy of a wheel with rebuilt libraries in it."""

import io
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from email.message import Message
from pathlib import Path, PurePosixPath

from installer.records import Hash, RecordEntry
from installer.utils import (
    Scheme,
    construct_record_file,
    copyfileobj_with_hashing,
    parse_metadata_file,
)
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from abicheck.abi import names
from abicheck.binary.formats import open_binary
from abicheck.binary.model import Architecture, Binary
from abicheck.errors import AbicheckError
from abicheck.inputs.archive import Archive
from abicheck.inputs.artifact import Metadata
from abicheck.inputs.metadata import parse_tags
from abicheck.inputs.wheel import open_wheel
from abicheck.loader.glibc import manylinux
from abicheck.rebuild.packaging.metadata import MetadataChanges

_PLAIN_FILE, _LIBRARY = 0o100644 << 16, 0o100755 << 16  # as a zip member's attributes
_MODULE_FOR_CPYTHON = re.compile(r"\.cpython-(3\d+)-")


@dataclass(frozen=True)
class WheelChanges:
    """All that differs between a wheel and its repacked copy."""

    machine: str
    glibc_minor: int
    files: Mapping[str, Path]  # which replace or join its members
    dropped: Collection[str] = ()
    modules: Mapping[str, str] = field(default_factory=dict)  # the new text of Python members
    metadata: MetadataChanges = field(default_factory=MetadataChanges)


def repack(wheel: Path, changes: WheelChanges, folder: Path) -> Path:
    """Write the changed wheel into `folder`, with the tag that all its libraries meet."""
    archive = Archive(wheel)
    with archive.zip:
        info, metadata = archive.dist_info(), archive.metadata()
        contents = {member: path.read_bytes() for member, path in changes.files.items()}
        binaries = {}
        for library in open_wheel(wheel).libraries:
            if library.path not in changes.dropped:
                binaries[library.path] = library.binary
        for member, data in contents.items():
            if not member.startswith(f"{info}/"):
                binaries[member] = open_binary(data, member)
        platforms = honest_platforms(binaries, changes.glibc_minor, changes.machine)
        for member, text in changes.modules.items():
            contents[member] = text.encode(errors="surrogateescape")

        wheel_file = archive.read(f"{info}/WHEEL") or b""
        fields = parse_metadata_file(wheel_file.decode(errors="replace"))
        tags = _new_tags(wheel, fields, changes.metadata.python, platforms, binaries)
        contents[f"{info}/WHEEL"] = _retagged_wheel_file(fields, tags)
        described = archive.read(f"{info}/METADATA") or b""
        contents[f"{info}/METADATA"] = changes.metadata.applied_to(described)

        metadata = replace(metadata, version=changes.metadata.version or metadata.version)
        path = folder / _file_name(archive, metadata, fields.get("Build", "").strip(), tags)
        _write_wheel(archive, contents, changes, path)
    return path


def _new_tags(
    wheel: Path, fields: Message, python: str | None, platforms: list[str], libraries: Iterable[str]
) -> list[Tag]:
    """Return a tag for each platform, with `python` or else the Pythons of the WHEEL file.

    A wheel that claims every Python, and has modules for only one, is tagged for that one.
    """
    pythons = {(tag.interpreter, tag.abi) for tag in parse_tags(fields.get_all("Tag", []))}
    if not pythons:
        raise AbicheckError(f"{wheel}: its WHEEL file has no Tag")
    modules_for = set(_MODULE_FOR_CPYTHON.findall("\n".join(libraries)))
    if not python and len(modules_for) == 1 and all(abi == "none" for _, abi in pythons):
        python = modules_for.pop()
    if python:
        cpython = f"cp{python.replace('.', '')}"
        pythons = {(cpython, cpython)}
    tags = []
    for interpreter, abi in sorted(pythons):
        for platform in platforms:
            tags.append(Tag(interpreter, abi, platform))
    return tags


def _retagged_wheel_file(fields: Message, tags: list[Tag]) -> bytes:
    """Return the content of a WHEEL file with these tags, for a wheel that is not pure Python."""
    lines = []
    for key, value in fields.items():
        if key.lower() not in ("tag", "root-is-purelib"):
            lines.append(f"{key}: {value}\n")
    lines.append("Root-Is-Purelib: false\n")
    for tag in tags:
        lines.append(f"Tag: {tag}\n")
    return "".join(lines).encode()


def python_members(archive: Archive) -> dict[str, str]:
    """Return the text of each .py file in a wheel, by its path."""
    texts = {}
    for name in archive.members:
        if name.endswith(".py"):
            texts[name] = bytes(archive.unpack(name)).decode(errors="surrogateescape")
    return texts


def honest_platforms(binaries: Mapping[str, Binary], glibc_minor: int, machine: str) -> list[str]:
    """Return the platform tags that all of a wheel's libraries meet.

    That is the config's tag, or a newer one if a library that was not rebuilt needs it, or plain
    `linux` if one needs what no manylinux has.
    """
    shipped = {PurePosixPath(path).name for path in binaries}
    versions: list[str] = []
    needed: set[str] = set()
    for binary in binaries.values():
        if binary.architecture != Architecture(machine):
            continue
        needed.update(binary.linkage.needed)
        for need in binary.symbols.version_needs:
            if need.file not in shipped:
                versions.append(need.version)
    oldest = manylinux.oldest_policy(versions, machine)
    policy = manylinux.policy(max(glibc_minor, oldest.glibc_minor if oldest else 0), machine)
    outside = needed - shipped - policy.libraries
    is_supplied = all(
        names.is_library(name) or manylinux.is_dynamic_loader(name) for name in outside
    )
    if not (oldest and is_supplied):
        return [f"linux_{machine}"]
    return sorted({f"{policy.name}_{machine}", f"manylinux_2_{policy.glibc_minor}_{machine}"})


def _file_name(archive: Archive, metadata: Metadata, build: str, tags: list[Tag]) -> str:
    """Return the file name of a wheel with this metadata, build number and tags."""
    parts = zip(*(str(tag).split("-") for tag in tags), strict=True)
    tag = "-".join(".".join(sorted(set(part))) for part in parts)
    project = canonicalize_name(metadata.name).replace("-", "_")
    try:
        pieces = [project, str(Version(metadata.version)), build, tag]
        name = "-".join(filter(None, pieces)) + ".whl"
        parse_wheel_filename(name)
    except ValueError as error:
        raise AbicheckError(
            f"{archive.label}: its metadata gives no file name ({error})"
        ) from error
    return name.replace("/", "_")


def _write_wheel(
    archive: Archive, contents: Mapping[str, bytes], changes: WheelChanges, path: Path
) -> None:
    """Write a copy of a wheel to `path`, with `contents` put in and a new RECORD."""
    info, rows = archive.dist_info(), []
    record, old = f"{info}/RECORD", info.removesuffix(".dist-info")
    left_out = {record, f"{record}.jws", f"{record}.p7s", *changes.dropped}  # signatures fail now

    def renamed(name: str) -> str:
        """Return a member's new name. Those of metadata and data have the version in theirs."""
        if changes.metadata.version and name.startswith((f"{info}/", f"{old}.data/")):
            project_and_version = "-".join(path.name.split("-")[:2])
            return project_and_version + name.removeprefix(old)
        return name

    modes = {}  # new members first, and then the old in their order
    for name in contents:
        if name not in archive.members:
            modes[name] = _PLAIN_FILE if name.startswith(info) else _LIBRARY
    for name, member in archive.members.items():
        modes[name] = member.external_attr

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, mode in modes.items():
            if name in left_out:
                continue
            data = contents[name] if name in contents else bytes(archive.unpack(name))
            digest, size = copyfileobj_with_hashing(io.BytesIO(data), io.BytesIO(), "sha256")
            rows.append(RecordEntry(renamed(name), Hash("sha256", digest), size))
            new.writestr(_entry(renamed(name), mode), data)
        rows.append(RecordEntry(renamed(record), None, None))
        listing = construct_record_file((Scheme("platlib"), row) for row in rows)
        new.writestr(_entry(renamed(record), _PLAIN_FILE), listing.read())


def _entry(name: str, attributes: int) -> zipfile.ZipInfo:
    """Return the header of a compressed zip member with these file attributes."""
    entry = zipfile.ZipInfo(name)  # dated 1980, so that the wheel is reproducible
    entry.external_attr, entry.compress_type = attributes, zipfile.ZIP_DEFLATED
    return entry
