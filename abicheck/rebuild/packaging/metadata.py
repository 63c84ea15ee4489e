"""Edits a wheel's METADATA, and leaves every other byte of it as it was."""

import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from abicheck.abi import names
from abicheck.errors import AbicheckError
from abicheck.tensorflow.host import Host

_FIELD = re.compile(rb"[^\n]*\n(?:[ \t][^\n]*\n)*")  # with the lines that continue it
_REQUIRED = re.compile(rb"(?i)Requires-Dist:\s*([\w.-]+)")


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
        fields = [field for field in _FIELD.findall(head) if not self._replaces(field)]
        for name, value in (("Version", self.version), ("Requires-Dist", self.tensorflow)):
            if value:  # after Metadata-Version and Name, where readers expect it
                fields.insert(
                    2 if name == "Version" else len(fields), f"{name}: {value}\n".encode()
                )
        return b"".join([*fields, body])

    def _replaces(self, field: bytes) -> bool:
        if self.tensorflow and (required := _REQUIRED.match(field)):
            return bool(names.DISTRIBUTION.fullmatch(canonicalize_name(required[1].decode())))
        name = field.partition(b":")[0].lower()
        return bool({b"version": self.version, b"requires-python": self.python}.get(name))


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
