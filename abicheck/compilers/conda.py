"""Installs pinned conda-forge packages into the cache."""

import asyncio
import errno
import platform
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from abicheck import cache
from abicheck.cache import folders
from abicheck.errors import AbicheckError
from abicheck.util import progress

if TYPE_CHECKING:
    import rattler

_UNPACKED_PER_DOWNLOADED = 4.5


def require_supported_machine() -> None:
    if (sys.platform, platform.machine(), platform.libc_ver()[0]) != ("linux", "x86_64", "glibc"):
        raise AbicheckError(
            f"rebuilding needs x86-64 Linux with glibc, and this is {sys.platform} on "
            f"{platform.machine()}. Run it on such a machine, or in a container of one"
        )


def prefix_of(specs: Sequence[str]) -> Path:
    return cache.keyed("toolchains", "packages", sorted(specs))


@dataclass(frozen=True)
class Conda:
    channel: str = "conda-forge"
    announce: Callable[[str], None] = lambda message: None

    def provide(self, *specs: str) -> Path:
        """A prefix with these packages, installed on first use."""
        what = ", ".join(specs)
        return folders.ensure(prefix_of(specs), lambda prefix: self.install(what, specs, prefix))

    def install(self, what: str, specs: Sequence[str], prefix: Path) -> None:
        import rattler

        downloads = cache.keyed("toolchains", "downloads", "conda")
        try:
            with progress.task(f"Resolving {what}"):
                solving = rattler.solve(
                    [self.channel],
                    specs,
                    gateway=rattler.Gateway(cache_dir=downloads / "index"),
                    platforms=["linux-64", "noarch"],
                    virtual_packages=rattler.VirtualPackage.detect(),
                )
                records = asyncio.run(solving)
            size = sum(record.size or 0 for record in records)
            needed = size * _UNPACKED_PER_DOWNLOADED
            if shutil.disk_usage(prefix).free < needed:
                raise OSError(errno.ENOSPC, f"No space left for {needed / 1e9:.1f} GB")
            self.announce(
                f"Downloading {what}: up to {size / 1e6:.0f} MB, once, into {prefix.parent}"
            )
            with progress.task(f"Downloading {what}") as update:
                installing = rattler.install(
                    records,
                    prefix,
                    cache_dir=downloads / "packages",
                    show_progress=False,
                    reporter=_reporter(update, size),
                )
                asyncio.run(installing)
        except Exception as error:  # rattler's exceptions share no base class
            cause = " ".join(str(error).split())
            advice = "Check the network, or name a mirror of conda-forge with --channel"
            if "No space left" in cause:
                advice = "Free some space, or set ABICHECK_CACHE_DIR to a larger disk"
            raise AbicheckError(f"could not install {what}: {cause}. {advice}") from error


def _reporter(update: progress.Update, size: int) -> "rattler.InstallerReporter":
    import rattler

    class Reporter(rattler.InstallerReporter):
        def __init__(self) -> None:
            self._received: dict[int, int] = {}

        def on_download_start(self, cache_entry: int) -> int:
            self._received[number := len(self._received)] = 0
            return number

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            self._received[download_idx] = progress
            update(sum(self._received.values()), size)

    return Reporter()  # type: ignore[abstract]  # the protocol's other methods default to no-ops
