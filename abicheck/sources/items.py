"""What a source yields: each thing to check, or the reason that it cannot be had."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from abicheck.inputs.artifact import Artifact
from abicheck.outcomes import NotExamined
from abicheck.results import Failure
from abicheck.tensorflow.sources import HostSource

if TYPE_CHECKING:
    from abicheck.inputs.index_settings import IndexSettings
    from abicheck.inputs.locks.model import LockFile
    from abicheck.inputs.saved_model import SavedModel


@dataclass(frozen=True)
class Package:
    """A wheel, an installed distribution or loose libraries. It is opened when its turn comes.

    Yielded by itself, it is checked alone against each TensorFlow that the user has chosen.
    """

    label: str  # for an error
    open: Callable[[], Artifact]


@dataclass(frozen=True)
class Installation:
    """A TensorFlow and the packages that may be extensions of it, which share one process."""

    place: str  # as in "in /opt/venv"
    tensorflow: HostSource
    packages: Sequence[Package]
    versions: Mapping[str, str]  # of all the packages there, by their normalised names
    public: Collection[str] = ()  # those whose other releases may be looked for on an index
    lock: "LockFile | None" = None  # that pins them, if they are not installed
    index_settings: "IndexSettings | None" = None  # unless they are those of its environment
    checks_tensorflow: bool = False  # whether TensorFlow itself can load there


@dataclass(frozen=True)
class Models:
    """Saved models, with the op libraries that their program loads by hand."""

    by_label: Mapping[str, "SavedModel"]
    libraries: Sequence[Package] = field(default_factory=tuple)


@dataclass(frozen=True)
class Unexamined:
    """Something that may hold an extension, and that could not be looked into. It is unproven."""

    location: str
    why: NotExamined
    name: str = ""  # if it is a package
    version: str = ""


@dataclass(frozen=True)
class WithoutTensorFlow:
    """A project that was read whole, and has neither TensorFlow nor an extension."""

    place: str


@dataclass(frozen=True)
class Remark:
    text: str
    is_warning: bool = False  # which fails a strict gate


Item = Package | Installation | Models | Unexamined | WithoutTensorFlow | Remark | Failure


class Source(Protocol):
    @property
    def label(self) -> str | None:
        """What the user typed, for an error."""

    def collect(self) -> Iterator[Item]:
        """Yield all that the input has. Whatever is passed over must be known to be no extension.

        Raises `AbicheckError` if the input is bad, or has nothing in it.
        """
