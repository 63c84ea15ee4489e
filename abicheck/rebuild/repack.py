"""Writes a copy of a wheel with rebuilt libraries in it."""

import base64
import csv
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from abicheck import manylinux
from abicheck.artifacts.archive import Archive
from abicheck.artifacts.wheel import open_wheel
from abicheck.elf.shared_object import SharedObject
from abicheck.errors import AbicheckError
from abicheck.tf import names


def repack(
    wheel: Path, libraries: Mapping[str, Path], output: Path, glibc_minor: int
) -> tuple[Path, set[Path]]:
    """The new wheel, and the libraries that went into it."""
    archive = Archive(wheel)
    with archive.zip:
        info, metadata = archive.dist_info(), archive.metadata()
        replaced = _match(libraries, archive)
        contents = {member: path.read_bytes() for member, path in replaced.items()}
        elves = {library.path: library.elf for library in open_wheel(wheel).libraries}
        elves |= {member: SharedObject(data, member) for member, data in contents.items()}
        platforms = honest_platforms(elves, glibc_minor)

        lines = (archive.read(f"{info}/WHEEL") or b"").decode(errors="replace").splitlines()
        tags = [line[4:].strip().split("-")[:2] for line in lines if line.startswith("Tag:")]
        pythons, abis = (dict.fromkeys(tag[n] for tag in tags if len(tag) == 2) for n in (0, 1))
        if not pythons:
            raise AbicheckError(f"{wheel}: its WHEEL file has no Tag")
        lines = [x for x in lines if x.strip() and not x.startswith(("Tag:", "Root-Is-Purelib:"))]
        lines.append("Root-Is-Purelib: false")
        lines += [f"Tag: {py}-{abi}-{p}" for py in pythons for abi in abis for p in platforms]
        contents[f"{info}/WHEEL"] = "\n".join([*lines, ""]).encode()

        project = [re.sub(r"[^\w.+!]+", "_", part) for part in (metadata.name, metadata.version)]
        build = [line[6:].strip() for line in lines if re.fullmatch(r"Build: *\d[\w.]*", line)]
        tag = [re.sub(r"[^\w.]", "_", ".".join(part)) for part in (pythons, abis, platforms)]
        path = output / f"{'-'.join([*project, *build, *tag])}.whl"
        if path.exists() and path.samefile(wheel):
            raise AbicheckError(f"{wheel}: the new wheel would replace it. Choose another --output")
        partial = path.with_name(f".{path.name}.partial")
        try:
            _write(archive, contents, f"{info}/RECORD", partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path, set(replaced.values())


def honest_platforms(elves: Mapping[str, SharedObject], glibc_minor: int) -> list[str]:
    """The config's tag, or a newer one if a library that was not rebuilt needs it."""
    shipped = {PurePosixPath(path).name for path in elves}
    native = [elf for elf in elves.values() if elf.machine == "x86_64"]
    needs = [need for elf in native for need in elf.symbols.version_needs]
    oldest = manylinux.oldest_policy((n.version for n in needs if n.file not in shipped), "x86_64")
    policy = manylinux.policy(max(glibc_minor, oldest.glibc_minor if oldest else 0), "x86_64")
    outside = {name for elf in native for name in elf.linkage.needed} - shipped - policy.libraries
    if not oldest or not all(
        names.is_library(n) or manylinux.is_dynamic_loader(n) for n in outside
    ):
        return ["linux_x86_64"]
    return sorted({f"{policy.name}_x86_64", f"manylinux_2_{policy.glibc_minor}_x86_64"})


def _match(libraries: Mapping[str, Path], archive: Archive) -> dict[str, Path]:
    """Each library replaces the member whose path ends most like its own."""

    def likeness(first: str, second: str) -> int:
        return len(os.path.commonprefix([first.split("/")[::-1], second.split("/")[::-1]]))

    matched: dict[str, Path] = {}
    for name, path in libraries.items():
        scores = {member: score for member in archive.members if (score := likeness(name, member))}
        best = [member for member, score in scores.items() if score == max(scores.values())]
        if len(best) > 1 or (best and best[0] in matched):
            raise AbicheckError(
                f"{archive.label}: cannot tell where {name} goes: {' or '.join(best)}"
            )
        matched |= dict.fromkeys(best, path)
    if not matched:
        raise AbicheckError(
            f"{archive.label}: it has no file named like {', '.join(libraries)} to replace"
        )
    return matched


def _write(archive: Archive, contents: Mapping[str, bytes], record: str, path: Path) -> None:
    rows = []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, member in archive.members.items():
            if name not in (record, f"{record}.jws", f"{record}.p7s"):  # signatures no longer hold
                data = contents[name] if name in contents else bytes(archive.unpack(name))
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                rows.append((name, f"sha256={digest.decode()}", str(len(data))))
                new.writestr(_entry(name, member.external_attr), data)
        new.writestr(_entry(record, 0o100644 << 16), _as_csv([*rows, (record, "", "")]))


def _entry(name: str, attributes: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, so that the wheel is reproducible
    entry.external_attr, entry.compress_type = attributes, zipfile.ZIP_DEFLATED
    return entry


def _as_csv(rows: Iterable[tuple[str, str, str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
