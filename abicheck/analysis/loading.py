"""Sets up the loader model: an artifact installed beside a TensorFlow that has been imported."""

import os
from pathlib import Path

from abicheck.abi import names
from abicheck.binary.model import Architecture
from abicheck.inputs.artifact import Artifact
from abicheck.inputs.installed import installed_libraries
from abicheck.loader.choice import loader_for
from abicheck.loader.model import Loader, LoaderInput, SharedObject
from abicheck.tensorflow.host import Host


def objects_of(artifact: Artifact, host: Host) -> dict[str, SharedObject]:
    """By path, the libraries that are for the host's processor."""
    return {
        library.path: SharedObject.of(binary, _place(host, library.location), "checked")
        for library in artifact.libraries
        for binary in (library.binary, *library.other_slices)
        if binary.architecture == Architecture(host.machine)
    }


def loader_of(artifact: Artifact, objects: dict[str, SharedObject], host: Host) -> Loader:
    is_wheel, name = artifact.other_files is not None, artifact.metadata.name
    baseline = [f"{host.baseline.name}_{host.machine}"] if host.baseline else []
    inputs = LoaderInput(
        machine=host.machine,
        program=host.program,
        host=[
            SharedObject(host.place(library.path), library, "host") for library in host.libraries
        ],
        host_is_global=host.is_global,
        checked=list(objects.values()),
        added={_place(host, location) for location in artifact.other_files or ()},
        removed=set(installed_libraries(Path(host.site), name) if is_wheel else ()),
        is_shipped=is_wheel,
        platforms=[artifact.metadata.platforms, baseline],
        is_hosts_symbol=names.is_api_symbol,
    )
    return loader_for(inputs)


def _place(host: Host, location: str) -> str:
    return os.path.normpath(os.path.join(host.site, location))
