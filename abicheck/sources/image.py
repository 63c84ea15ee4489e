"""An unpacked image: each of its Python environments, with the image's own system libraries."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from abicheck.errors import AbicheckError, reason
from abicheck.inputs.environment import Environment
from abicheck.inputs.image import environments_in, require_plain_links
from abicheck.loader.model import SystemImage
from abicheck.outcomes import NotExamined
from abicheck.results import Failure
from abicheck.sources.environment import installation, installed_extensions
from abicheck.sources.items import Item, Remark, Unexamined, WithoutTensorFlow
from abicheck.tensorflow.locate import in_environment
from abicheck.util.root import Root


@dataclass(frozen=True)
class Image:
    label: str  # its folder
    place: str | None = None  # chooses among its environments, by a path in it or on this machine
    library_path: Sequence[str] = ()
    offline: bool = False
    is_noticed: bool = False  # around `place`, and not named by the user

    def collect(self) -> Iterator[Item]:
        if not os.path.isdir(self.label):
            raise AbicheckError(
                f"{self.label}: not a folder. Unpack the image first, as `docker export` and tar do"
            )
        root = Root(os.path.realpath(self.label).rstrip("/"))
        if not root:
            raise AbicheckError("--root / is this machine: leave it out")
        if self.is_noticed:
            yield Remark(f"{self.label} is an image, so its libraries were used.")
        unreadable: list[OSError] = []
        environments = environments_in(
            SystemImage(root, tuple(self.library_path)), unreadable.append
        )
        if self.place:
            chosen = self._on_this_machine(self.place, root)
            environments = _at(environments, chosen, root)
            unreadable = [x for x in unreadable if Path(x.filename).is_relative_to(chosen)]
        if not environments:
            raise AbicheckError(
                f"{self.place or self.label}: no Python packages are installed there"
            )
        for error in unreadable:
            why = NotExamined("folder", reason(error), "run abicheck as a user who can read it")
            yield Unexamined(root.inner(error.filename), why)
        items = [item for each in environments for item in self._collect_from(each)]
        yield from items
        if not (items or unreadable):
            yield WithoutTensorFlow(f"installed in {self.label}")

    def _on_this_machine(self, place: str, root: Root) -> str:
        inner = os.path.relpath(place, self.label)
        return os.path.normpath(root.outer(place if inner.startswith("..") else inner))

    def _collect_from(self, environment: Environment) -> Iterator[Item]:
        try:
            require_plain_links(environment)
            if tensorflow := in_environment(environment):
                yield installation(environment, tensorflow, self.offline)
            elif extensions := installed_extensions(environment):
                raise AbicheckError(
                    f"{environment.label} has {extensions[0].metadata.name}, but no TensorFlow. "
                    "Name the environment that the image uses"
                )
        except AbicheckError as error:
            yield Failure(str(error), tensorflow=environment.label)


def _at(environments: list[Environment], place: str, root: Root) -> list[Environment]:
    """Choose the environment of the interpreter at `place`, or else those in that folder."""
    folder = Path(root.real(place))
    exact = [each for each in environments if each.python == Path(place)]
    below = [x for x in environments if any(site.is_relative_to(folder) for site in x.sites)]
    return exact or below
