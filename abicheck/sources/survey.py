"""Tells whether a package may be an extension, from no more of it than has to be fetched."""

import re
from collections.abc import Callable, Iterator

from abicheck.abi import names
from abicheck.analysis import extension
from abicheck.binary.formats import (
    has_names_near_start,
)
from abicheck.binary.model import MSVCP
from abicheck.cache.entry import CacheEntry
from abicheck.imports.exported_copies import NAMESPACES
from abicheck.inputs import git
from abicheck.inputs.archive import Archive
from abicheck.inputs.index import download, identity_of, read_in_parts
from abicheck.inputs.links import WheelLink
from abicheck.inputs.packages import Checkout
from abicheck.inputs.wheel import install_location
from abicheck.sources.items import Survey

_OVERLAP = 32  # more than the length of any mark
_USUAL_NAME = b"\0__cxa_finalize\0"  # which nearly every library imports
_END_OF_TABLE = bytes(4)  # since one zero parts its names
_COPY_MARKS = [f"_Z{namespace}".encode() for namespace in NAMESPACES.values()]
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_REQUIRES_TENSORFLOW = re.compile(r"(?i)(tensorflow|tf[-_]nightly)(?!.*\bextra\b)")


def survey_file(link: WheelLink, label: str) -> Survey:
    """Return what a first look into a wheel or an sdist finds, from the cache if possible."""
    if link.is_sdist:
        return _remembered(identity_of(link, label), lambda: _survey_sdist(link, label))

    def by_directory(archive: Archive) -> Survey:
        return _remembered(archive.directory_digest(), lambda: _survey_wheel(archive, link.project))

    # A listed hash tells the file with no request at all. Otherwise its list of members does.
    identity = None
    if link.sha256 or link.path:
        identity = identity_of(link, label)
    return _remembered(identity, lambda: read_in_parts(link, label, by_directory))


def survey_checkout(checkout: Checkout) -> Survey:
    """Return what a first look into a folder, or a commit of a git repository, finds."""
    from abicheck.sources.unbuilt import look_into_folder

    def of_commit() -> Survey:
        with git.checked_out(checkout.url, checkout.revision) as folder:
            return look_into_folder(folder / checkout.subdirectory)

    if not checkout.system and checkout.url.path:
        return look_into_folder(checkout.url.path / checkout.subdirectory)
    identity = None
    if _COMMIT.fullmatch(checkout.revision):  # a branch or a tag may move
        identity = [checkout.revision, checkout.subdirectory]
    return _remembered(identity, of_commit)


def _remembered(identity: object, look: Callable[[], Survey]) -> Survey:
    """Return the cached survey for `identity`, or else call `look`. None is never cached."""
    return Survey(*CacheEntry("libraries", "library", identity).get_or_compute("survey", look))


def _survey_sdist(link: WheelLink, label: str) -> Survey:
    """Download an sdist, and look into it without building it."""
    from abicheck.sources.unbuilt import look_into_sdist

    with download(link, label) as sdist:
        return look_into_sdist(sdist, label)


def _survey_wheel(archive: Archive, project: str) -> Survey:
    """Read a wheel's metadata, and its libraries up to the first that may be an extension."""
    requires = list(archive.metadata().requires)
    top_names = sorted({install_location(name).partition("/")[0] for name in archive.members})
    survey = Survey("", requires, top_names=top_names, digest=archive.directory_digest())
    if names.DISTRIBUTION.fullmatch(project):
        return survey
    # The libraries of these are opened whatever they look like, in case they are damaged.
    is_declared = extension.is_known_by_name(project) or _requires_tensorflow(requires)
    exporters = []
    for name in sorted(archive.members, key=lambda name: archive.members[name].header_offset):
        if not archive.is_library(name):
            continue
        if is_declared or names.is_plugin(name):
            return survey._replace(suspect=name)
        if name.lower().endswith(f"/{MSVCP}"):
            exporters.append(name)
        for text in _table_of_names(archive, name):
            if extension.may_be_part_of_extension(text):
                return survey._replace(suspect=name)
            if name not in exporters and _may_export_a_copy(text):
                exporters.append(name)
    return survey._replace(exporters=list(map(install_location, exporters)))


def _requires_tensorflow(requires: list[str]) -> bool:
    """Whether a `Requires-Dist` line names TensorFlow or a `tensorflow-*`, outside any extra."""
    return any(_REQUIRES_TENSORFLOW.match(line) for line in requires)


def _may_export_a_copy(text: bytes) -> bool:
    """Whether a piece of a library has a symbol in one of `NAMESPACES`, such as LLVM's."""
    return b"_ZN" in text and any(mark in text for mark in _COPY_MARKS)


def _table_of_names(archive: Archive, library: str) -> Iterator[bytes]:
    """Yield a library's pieces until its table of names has gone by: all, if that was moved."""
    may_stop = False
    is_in_table = False
    tail = b""
    for number, piece in enumerate(archive.stream(library)):
        text = tail + piece
        yield text
        if number == 0:
            may_stop = has_names_near_start(piece)
        if may_stop:
            _, usual_name, rest = text.partition(_USUAL_NAME)
            from_table_on = piece if is_in_table else rest
            if _END_OF_TABLE in from_table_on:
                return
            if usual_name:
                is_in_table = True
        tail = text[-_OVERLAP:]
