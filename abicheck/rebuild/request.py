"""What `abicheck rebuild` was asked for."""

from dataclasses import dataclass, field
from pathlib import Path

from abicheck.compilers.conda import Conda
from abicheck.urls import Url


@dataclass(frozen=True)
class LooseOptions:
    """How to compile sources that have no build system: -I, -D, -l, -L and --name."""

    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    library_folders: tuple[Path, ...] = ()
    name: str | None = None


@dataclass(frozen=True)
class BazelOptions:
    """Which Bazel to run, and how."""

    program: str | None = None  # the user's Bazel, in place of the pinned one
    arguments: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()  # repositories to replace, even if the workspace defines them
    keep_server: bool = False
    major: int = 7  # the default, since it has built-in rules that Bazel 8 must download


@dataclass(frozen=True)
class OwnTests:
    """Which of a project's own tests to run, and with what time and packages."""

    paths: tuple[str, ...] = ()  # relative to the project. Empty means every test that is found
    minutes: int = 60  # for each of the two runs
    requires: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """The arguments and options of one `abicheck rebuild`."""

    config: str
    conda: Conda
    targets: tuple[str, ...] = ()
    workspace: str | None = None
    command: str | None = None
    output: Path = Path()
    into: Path | None = None
    release: str | None = None  # the requirement or the wheel that is to be mended
    repository: Url | None = None  # or a clone's path
    local_version: bool = False
    machine: str | None = None
    python: str | None = None  # that the result is for, if a wheel has decided that
    compiler: str | None = None  # None leaves it to the TensorFlow
    jobs: int | None = None
    build_requires: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()  # that a new wheel is to declare
    test: bool = True
    test_command: str | None = None
    own_tests: OwnTests | None = None
    patch_name: str = "migrate.patch"
    keeps_cpu_flags: bool = False
    allow_loss: bool = False
    migrate: bool = False
    packages: tuple[str, ...] = ()
    cuda: bool | None = None  # None leaves it to the project and the TensorFlow
    gpu_architectures: tuple[str, ...] = ()
    loose: LooseOptions = field(default_factory=LooseOptions)
    bazel: BazelOptions = field(default_factory=BazelOptions)

    def announce(self, message: str) -> None:
        """Tell the user something while the build runs."""
        self.conda.announce(message)
