"""A wheel's zip file. Members go to memory or to nameless files, so no name is ever a path."""

import hashlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from isal import isal_zlib
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from abicheck import limits
from abicheck.binary.files import MAP_THRESHOLD, Buffer, map_file
from abicheck.binary.formats import (
    HEAD_BYTES,
    has_library_name,
    may_be_renamed_library,
    starts_like_library,
)
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.artifact import Metadata
from abicheck.inputs.metadata import read_metadata, with_tags
from abicheck.util.files import open_regular

_CHUNK, _SMALL_CHUNK = 1 << 20, 64 << 10
_LOCAL_HEADER_BYTES = 64  # with the usual extra fields
_ISAL_ERROR = cast(type[Exception], isal_zlib.error)  # its stubs call the class an instance
# zipfile has no single exception for a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, _ISAL_ERROR, EOFError, ValueError, RuntimeError,
           OverflowError)  # fmt: skip
_COPY_NUMBER = re.compile(r" ?\(\d+\)(?=\.whl$)")  # as a browser adds it
_PLATFORM = re.compile(r"(many|musl)?linux|macosx|win|any$|android|ios|pyodide|emscripten")
_UNSUPPORTED = {"musllinux": "musl (Alpine)", "android": "Android", "ios": "iOS"}


class Archive:
    """An open wheel, whose members are read within size limits. Damage raises `AbicheckError`."""

    def __init__(self, path: Path, label: str = "", stream: IO[bytes] | None = None) -> None:
        """Open a wheel. With a `stream` to read, `path` is only its name."""
        self.label = label or str(path)
        self._file_name = path.name
        with self.reading():
            if not stream:
                with open_regular(path) as file:
                    if not file.read(1):
                        raise AbicheckError(f"{self.label}: the file is empty")
            self.zip = zipfile.ZipFile(stream or path)
        self.members = {m.filename: m for m in self.zip.infolist() if not m.filename.endswith("/")}
        if len(self.zip.infolist()) > limits.MEMBERS:
            raise AbicheckError(f"{self.label}: more than the limit of {limits.MEMBERS:,} members")
        if sum(member.file_size for member in self.members.values()) > limits.UNPACKED_BYTES:
            limit = limits.UNPACKED_BYTES >> 30
            raise AbicheckError(f"{self.label}: unpacks to more than the limit of {limit} GiB")

    @contextmanager
    def reading(self, member: str = "") -> Iterator[None]:
        """Turn zip and I/O errors in the block into an `AbicheckError` that names the member."""
        where = f"{self.label}: {member}" if member else self.label
        try:
            yield
        except _DAMAGE as error:
            raise AbicheckError(f"{where}: truncated, corrupt or not a wheel ({error})") from error
        except OSError as error:
            raise AbicheckError(f"{where}: {reason(error)}") from error

    def head(self, name: str, size: int) -> bytes:
        """Return the first `size` bytes of a member's content."""
        member = self.members[name]
        # zipfile bounds its output for these two methods only, and installers take no others.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise AbicheckError(f"{self.label}: {name}: compressed by an unsupported method")
        with self.reading(name), self.zip.open(member) as stream:
            return stream.read(size)

    def is_library(self, name: str) -> bool:
        """Whether a member is named like a library, or is one all the same."""
        if may_be_renamed_library(name, self.members[name].file_size):
            return starts_like_library(self.head(name, HEAD_BYTES))
        return has_library_name(name)

    def read(self, name: str) -> bytes | None:
        """Return a text member's bytes, or None if there is no member of that name."""
        if name not in self.members:
            return None
        if self.members[name].file_size > limits.TEXT_MEMBER_BYTES:
            limit = limits.TEXT_MEMBER_BYTES >> 20
            raise AbicheckError(f"{self.label}: {name}: larger than the limit of {limit} MiB")
        return self.head(name, limits.TEXT_MEMBER_BYTES)

    def fetch_ahead(self, names: Iterable[str]) -> None:
        """Prefetch members of a wheel on a server, which are about to be read in no order."""
        from abicheck.inputs import remote

        spans = []
        for name in names:
            member = self.members[name]
            size = _LOCAL_HEADER_BYTES + len(member.filename) + member.compress_size
            spans.append(range(member.header_offset, member.header_offset + size))
        with self.reading():
            remote.fetch_ahead(self.zip.fp, spans)

    def unpack(self, name: str) -> Buffer:
        """Return a member's content: as bytes if small, or else as a mapped temporary file."""
        if self.members[name].file_size < MAP_THRESHOLD:
            return self.head(name, MAP_THRESHOLD)
        self.head(name, 0)
        with self.reading(name), tempfile.TemporaryFile() as file:
            file.writelines(self._chunks(self.members[name]))
            file.flush()
            return map_file(file)

    def unpack_head(self, name: str, size: int) -> Buffer:
        """Return a member at full length, with only its first `size` bytes filled in.

        The rest is zeros. No checksum here covers the bytes that are read.
        """
        self.head(name, 0)
        with self.reading(name), tempfile.TemporaryFile() as file:
            for chunk in self._chunks(self.members[name]):
                file.write(chunk[: size - file.tell()])
                if file.tell() == size:
                    break
            file.truncate(self.members[name].file_size)
            return map_file(file)

    def digest(self, name: str) -> str:
        """Hash a member as it is stored, which is far less to read than its content."""
        digest = hashlib.sha256(b"%d" % self.members[name].compress_type)
        with self.reading(name), self._open_stored(self.members[name]) as stream:
            while chunk := stream.read(_CHUNK):
                digest.update(chunk)
        return digest.hexdigest()

    def directory_digest(self) -> str:
        """Hash the wheel's file name, and every member's name, size and checksum."""
        rows = [(info.filename, info.file_size, info.CRC) for info in self.zip.infolist()]
        return hashlib.sha256(ascii([self._file_name, rows]).encode()).hexdigest()

    def stream(self, name: str) -> Iterator[bytes]:
        """Yield a member's content in small pieces, for a reader that may stop early."""
        self.head(name, 0)
        with self.reading(name):
            yield from self._chunks(self.members[name], _SMALL_CHUNK)

    def verify_directory(self) -> None:
        """Raise unless the wheel has a RECORD, and every file listed there is a member.

        The list of members has no checksum of its own, but RECORD, which repeats it, does.
        """
        from abicheck.inputs.installed import record_rows

        rows = record_rows(self.read(f"{self.dist_info()}/RECORD") or b"", b",")
        recorded = {path for path, _, _ in rows if not path.endswith("/")}
        if not recorded or recorded - self.members.keys():
            raise AbicheckError(f"{self.label}: its members are not those of its RECORD")

    def verify(self, name: str) -> None:
        """Read a whole member, and raise if its size or checksum is wrong."""
        with self.reading(name):
            for _ in self._chunks(self.members[name]):
                pass

    def _open_stored(self, member: zipfile.ZipInfo) -> IO[bytes]:
        """Open a member's raw, still compressed bytes, by describing it to zipfile as stored."""
        raw = zipfile.ZipInfo(member.orig_filename)
        raw.header_offset, raw.flag_bits = member.header_offset, member.flag_bits
        raw.file_size = raw.compress_size = member.compress_size
        return self.zip.open(raw)

    def _chunks(self, member: zipfile.ZipInfo, step: int = _CHUNK) -> Iterator[bytes]:
        """Yield a member's content in pieces, and then check its size and checksum.

        Inflating is most of a large check, and ISA-L does it three times as fast as zlib.
        """
        is_deflated = member.compress_type == zipfile.ZIP_DEFLATED
        inflater = isal_zlib.decompressobj(-zlib.MAX_WBITS)
        size = checksum = 0
        with self._open_stored(member) as stream:
            while size <= member.file_size and not inflater.eof:
                packed = inflater.unconsumed_tail or stream.read(step)
                chunk = inflater.decompress(packed, 4 * step) if is_deflated else packed
                if not (packed or chunk):
                    break
                size += len(chunk)
                checksum = isal_zlib.crc32(chunk, checksum)
                yield chunk
        if (size, checksum) != (member.file_size, member.CRC):
            raise zipfile.BadZipFile("its size or checksum is wrong")

    def dist_info(self) -> str:
        """Return the name of the wheel's .dist-info folder."""
        for name in self.members:
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return name.partition("/")[0]
        raise AbicheckError(f"{self.label}: not a wheel (it has no .dist-info/METADATA)")

    def metadata(self) -> Metadata:
        """Read the wheel's name, version, requirements and tags. Raise for musl, Android or iOS."""
        folder = self.dist_info()
        metadata = read_metadata(lambda name: self.read(f"{folder}/{name}"))
        # pip goes by the file name, and some projects retag a wheel by renaming it.
        with suppress(InvalidWheelFilename):
            *_, tags = parse_wheel_filename(_COPY_NUMBER.sub("", self._file_name))
            if all(_PLATFORM.match(tag.platform) for tag in tags):
                metadata = with_tags(metadata, tags)
        for prefix, system in _UNSUPPORTED.items():
            if metadata.platforms and all(p.startswith(prefix) for p in metadata.platforms):
                supported = "only manylinux, macOS and Windows"
                raise AbicheckError(f"{self.label}: {system} wheels are not supported, {supported}")
        return metadata
