"""Gets source distributions, and unpacks them into the cache."""

import shutil
import zipfile
import zlib
from lzma import LZMAError
from pathlib import Path

import backports.tarfile as tarfile  # Python's own has no `filter` before 3.10.12 and 3.11.4
from packaging.version import Version

from abicheck import cache
from abicheck.binary.files import fingerprint
from abicheck.cache import folders
from abicheck.errors import AbicheckError, reason
from abicheck.inputs.index import download
from abicheck.inputs.links import WheelLink
from abicheck.inputs.listing import ProjectWheels
from abicheck.util.files import open_regular

SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_UNPACKING_ERRORS = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError)


def link_to(listed: ProjectWheels, version: Version) -> WheelLink | None:
    """Return the index's link to the sdist of a version, if it has one."""
    for link in listed.sdists:
        if link.version == version:
            return link
    return None


def downloaded(link: WheelLink) -> Path:
    """Return a copy of a release's file that stays in the cache."""

    def download_into(folder: Path) -> None:
        with download(link, link.file_name) as file:
            shutil.copyfile(file, folder / link.file_name)

    key = [link.url.digest, link.sha256, link.path and fingerprint(str(link.path))]
    entry = cache.keyed("builds", "index-file", key)
    return folders.make_once(entry, download_into) / link.file_name


def unpacked(path: Path) -> Path:
    """Unpack an archive into the cache, once, and return the top folder of its sources."""

    def unpack(folder: Path) -> None:
        try:
            if path.suffix == ".zip":
                shutil.unpack_archive(path, folder)
            else:
                with open_regular(path) as file, tarfile.open(fileobj=file) as archive:
                    archive.extractall(folder, filter="data")
        except _UNPACKING_ERRORS as error:
            raise AbicheckError(f"{path.name}: cannot unpack it: {reason(error)}") from error

    folder = folders.make_once(cache.keyed("builds", "sdist", fingerprint(str(path))), unpack)
    tops = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    if len(tops) == 1 and tops[0].is_dir():
        return tops[0]
    return folder
