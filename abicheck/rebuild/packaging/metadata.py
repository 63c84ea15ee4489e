"""Edits a wheel's METADATA, and leaves every other byte of it as it was."""

import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from abicheck.abi import names
from abicheck.errors import AbicheckError
from abicheck.tensorflow.host import Host

_FIELD = re.compile(rb"[^\n]*\n(?:[ \t][^\n]*\n)*")  # with the lines that continue it
_REQUIRED = re.compile(rb"(?i)Requires-Dist:\s*([\w.-]+)\s*(\[[^]]*\])?")


@dataclass(frozen=True)
class MetadataChanges:
    version: str | None = None
    tensorflow: str | None = None  # a requirement, in place of all those for a TensorFlow
    python: str | None = None  # that the wheel is for from now on

    def applied_to(self, content: bytes) -> bytes:
        if self == MetadataChanges():
            return content
        end = re.search(rb"\n(?=\r?\n)|\Z", content)
        assert end
        head, body = content[: end.start()].removesuffix(b"\n") + b"\n", content[end.end() :]
        fields = list(map(self._changed, _FIELD.findall(head)))
        fields += [f"Requires-Dist: {self.tensorflow}\n".encode()] if self.tensorflow else []
        return b"".join([*fields, body])

    def _changed(self, field: bytes) -> bytes:
        name, required = field.partition(b":")[0].lower(), _REQUIRED.match(field)
        if self.version and name == b"version":
            return f"Version: {self.version}\n".encode()
        if self.python and name == b"requires-python":
            return b""
        project = canonicalize_name(required[1].decode()) if required else ""
        if not (self.tensorflow and required and names.DISTRIBUTION.fullmatch(project)):
            return field
        # One of TensorFlow's own extras, such as and-cuda, still has to be installed.
        pin = self.tensorflow.encode().replace(b"==", (required[2] or b"") + b"==")
        marker = b"".join(field.partition(b";")[1:]) or b"\n"
        return b"Requires-Dist: " + pin + marker if required[2] else b""


def requirement_for(host: Host) -> str:
    """Pin the very build: a patch release may export less than the one before it."""
    return f"{host.distribution}=={host.version}"


def local_version(version: str, host: Host) -> str:
    """Return a version such as 2.14.0+tf2.15.0.cpu, which sorts after the original."""
    flavor = re.sub("^(tensorflow|tf)", "", host.distribution)
    label = ".".join(re.findall("[a-z0-9]+", f"tf{host.version}{flavor}".lower()))
    try:
        return str(Version(f"{Version(version).public}+{label}"))
    except InvalidVersion as error:
        raise AbicheckError(f"the wheel's version is not valid: {version}") from error
