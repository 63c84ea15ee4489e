"""Opens a wheel as an artifact."""

import os
import posixpath
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from abicheck import progress
from abicheck.artifacts.archive import Archive
from abicheck.artifacts.model import HEAD_BYTES, Artifact, looks_native

# Where installers put each folder of NAME.data, seen from site-packages
_SCHEMES = {"platlib": ".", "purelib": ".", "data": "../../..", "scripts": "../../../bin"}


def open_wheel(path: Path, label: str = "") -> Artifact:
    archive = Archive(path, label)
    with archive.zip, progress.task(f"Unpacking {path.name}"):
        artifact = Artifact(archive.label, archive.metadata(), is_packaged=True)
        native = [
            name
            for name, member in archive.members.items()
            # Installers write a link as a text file, so it is no library once installed.
            if not stat.S_ISLNK(member.external_attr >> 16)
            and looks_native(name, archive.head(name, HEAD_BYTES))
        ]
        native.sort(key=lambda name: -archive.members[name].file_size)
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))  # inflating releases the GIL
        try:
            contents = list(pool.map(archive.unpack, native))
        finally:
            pool.shutdown(cancel_futures=True)
    for name, data in zip(native, contents, strict=True):
        artifact.add(name, install_location(name), data)
    artifact.libraries.sort(key=lambda library: library.path)
    return artifact


def install_location(member: str) -> str:
    top, scheme, rest = [*member.split("/", 2), "", ""][:3]
    if top.endswith(".data") and scheme in _SCHEMES:
        member = f"{_SCHEMES[scheme]}/{rest}"
    return posixpath.normpath(member.lstrip("/"))
