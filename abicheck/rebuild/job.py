"""The whole of `abicheck rebuild`: build, package, then check what came out."""

import dataclasses
import os
import sys
from pathlib import Path

from abicheck import manylinux
from abicheck.artifacts.files import add_files
from abicheck.artifacts.model import Artifact, Metadata
from abicheck.artifacts.wheel import open_wheel
from abicheck.check import Checker
from abicheck.errors import AbicheckError
from abicheck.facts.declared import declared_range
from abicheck.rebuild.build import Build, Options
from abicheck.rebuild.compiler import Compiler
from abicheck.rebuild.repack import repack
from abicheck.rebuild.repositories import Repositories
from abicheck.results import Report
from abicheck.session import Session
from abicheck.tf.profile import Profile


def rebuild(
    build: Build, config: str, tf: Profile, output: Path, into: Path | None, session: Session
) -> Report:
    if output.exists() and not output.is_dir():
        raise AbicheckError(f"{output}: not a folder")
    original = open_wheel(into).metadata if into else None  # a bad wheel should not cost a build
    files = build.run(output)
    wheels = [path for path in files.values() if path.suffix == ".whl"]
    libraries = {name: path for name, path in files.items() if path not in wheels}
    platforms = (f"{config}_x86_64",) if manylinux.glibc_minor([f"{config}_x86_64"]) else ()
    warnings, loose = [], libraries
    if into and original:
        wheel, packed = repack(into, libraries, output, manylinux.glibc_minor(platforms) or 0)
        wheels.append(wheel)
        loose = {name: path for name, path in libraries.items() if path not in packed}
        warnings += [
            f"{name} is not in the new wheel: the old one has no such file" for name in loose
        ]
        declared = declared_range(original, "x86_64")
        if declared and not declared.admits(tf.version):
            warnings.append(f"the wheel still asks for {declared}: install it with pip's --no-deps")
    artifacts = [open_wheel(wheel) for wheel in wheels]
    if loose:
        artifacts.append(Artifact(str(output), Metadata(platforms=platforms)))
        add_files(artifacts[-1], ((name, str(path)) for name, path in loose.items()))
    for artifact in artifacts:
        session.judge(Checker(artifact, session.suppressions), tf)
    report = session.report()
    written = tuple(f"Wrote {path}" for path in (*libraries.values(), *wheels))
    return dataclasses.replace(report, warnings=(*report.warnings, *warnings), summary=written)


def prepare_toolchain(tf: Profile, options: Options, with_bazel: bool) -> Path:
    """The folder of repositories, for a workspace that runs Bazel itself."""
    repositories = Repositories(tf, Compiler(options.config))
    repositories.provision(options.conda)
    if with_bazel:
        options.bazel.provision(options.conda)
        program = Path(sys.executable).with_name("abicheck")
        variables = {"ABICHECK_TF": tf.source.argument(), "BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN": "1"}
        variables["ABICHECK"] = str(program) if program.exists() else os.path.abspath(sys.argv[0])
        options.bazel.write_launcher(repositories.folder / "bazel", variables)
    return repositories.folder
