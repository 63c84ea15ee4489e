"""Zipped eggs, which easy_install leaves in site-packages. Their libraries are unpacked on use."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from abicheck.inputs.archive import Archive
from abicheck.inputs.artifact import Artifact, Metadata
from abicheck.inputs.installed import Distribution
from abicheck.util.files import names_in


@dataclass(frozen=True)
class ZippedEgg(Distribution):
    """An installed distribution that is a single .egg zip file, whose path is `info`."""

    @cached_property
    def metadata(self) -> Metadata:
        name, _, rest = self.info.stem.partition("-")
        return Metadata(name, rest.partition("-")[0])

    def open(self) -> Artifact:
        """Unpack the egg's libraries into an artifact."""
        artifact = Artifact(self.metadata.name, self.metadata, is_packaged=True)
        archive = Archive(self.info, str(self.info))
        with archive.zip:
            for member in filter(archive.is_library, archive.members):
                artifact.add(member, member, archive.unpack(member))
        return artifact


def zipped_eggs(site: Path) -> Iterator[ZippedEgg]:
    """Yield the .egg files in a folder of packages."""
    for name in names_in(site):
        if name.endswith(".egg") and (site / name).is_file():
            yield ZippedEgg(site, site / name, ())
