"""What a source yields: each thing to check, or the reason that it cannot be had."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from abicheck.inputs.artifact import Artifact
from abicheck.outcomes import NotExamined
from abicheck.results import Failure, Way
from abicheck.tensorflow.sources import HostSource

if TYPE_CHECKING:
    from abicheck.imports.stack import Stack
    from abicheck.inputs.links import WheelLink
    from abicheck.inputs.locks.model import PackageSet
    from abicheck.inputs.models import Model


@dataclass(frozen=True)
class Package:
    """A wheel, an installed distribution or loose libraries. It is opened when its turn comes.

    Yielded by itself, it is checked alone against each TensorFlow that the user has chosen.
    """

    label: str  # for an error
    open: Callable[[], Artifact]
    is_stray: bool = False  # it merely lies there, so it may never share a process with the others


@dataclass(frozen=True)
class Installation:
    """A TensorFlow and the packages that may be extensions of it, which share one process."""

    place: str  # as in "in /opt/venv"
    tensorflow: HostSource
    packages: Sequence[Package]
    versions: Mapping[str, str]  # of all the packages there, by their normalised names
    public: Collection[str] = ()  # those whose other releases may be looked for on an index
    lock: "PackageSet | None" = None  # that pins them, if they are not installed
    pythons: Sequence[str] = ()  # that the lock gives these very files
    # Gives all the packages there, unless this TensorFlow is tried in place of their own
    open_stack: "Callable[[], AbstractContextManager[Stack]] | None" = None
    offline: bool = False
    checks_tensorflow: bool = False  # whether TensorFlow itself can load there


@dataclass(frozen=True)
class Models:
    """Models, and the op libraries that are at hand besides the installed extensions."""

    by_label: Mapping[str, "Model"]
    libraries: Sequence[Package] = ()  # that their program loads by hand
    device: str = "CPU"
    # That they lie beside, and which has had its own check. Without one, `--tf` says.
    installation: Installation | None = None


@dataclass(frozen=True)
class Unexamined:
    """Something that may hold an extension, and that could not be looked into. It is unproven."""

    location: str
    why: NotExamined
    name: str = ""  # if it is a package
    version: str = ""
    sdist: "WheelLink | None" = None  # that it would be built from


@dataclass(frozen=True)
class WithoutTensorFlow:
    """A project that was read whole, and has neither TensorFlow nor an extension."""

    place: str


@dataclass(frozen=True)
class ImageRoot:
    """The folder that an image's files are read from, and what a report says in its place."""

    folder: str
    shown: str = ""


@dataclass(frozen=True)
class Remark:
    """A note or a warning for the report, which belongs to no one result."""

    text: str
    is_warning: bool = False  # which fails a strict gate


@dataclass(frozen=True)
class Project:
    """The items of one dependency file, which get one line of the report together."""

    path: str
    items: Sequence["Item"]
    platform: str = ""
    ways: Sequence[Way] = ()  # to install it


Item = (
    Package
    | Installation
    | Models
    | Project
    | Unexamined
    | WithoutTensorFlow
    | ImageRoot
    | Remark
    | Failure
)


class Survey(NamedTuple):
    """What a first look into a package has found."""

    # A file that may be an extension, or the source of one. It is "" if there is none.
    suspect: str
    requires: list[str] | None  # None where only running its build would tell
    has_unread_extras: bool = False  # the same, for what its extras require
    top_names: Sequence[str] = ()  # that a wheel puts into site-packages
    exporters: Sequence[str] = ()  # its libraries that may export LLVM, protobuf or a C++ runtime
    digest: str = ""  # of a wheel's list of members


class Source(Protocol):
    """One kind of input, such as a wheel, an environment, an image or a dependency file."""

    @property
    def label(self) -> str | None:
        """What the user typed, for an error."""

    def collect(self) -> Iterator[Item]:
        """Yield all that the input has. Whatever is passed over must be known to be no extension.

        Raises `AbicheckError` if the input is bad, or has nothing in it.
        """
