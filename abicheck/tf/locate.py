"""Finds the TensorFlow that `--tf` means, or the installed one."""

import os
import re
from pathlib import Path

from abicheck.artifacts.environment import Environment, default_environments, environment_at
from abicheck.artifacts.installed import file_reader
from abicheck.artifacts.metadata import read_metadata
from abicheck.artifacts.model import Metadata
from abicheck.errors import AbicheckError
from abicheck.tf import names
from abicheck.tf.sources import IndexSource, InstalledFiles, InstalledSource, Source, WheelSource


class NoTensorFlow(AbicheckError):
    pass


def locate(text: str | None, machine: str = "") -> Source:
    """`machine` chooses among a requirement's wheels. The default is this machine."""
    if text is None:
        return _default()
    path = Path(os.path.expanduser(text))
    if not text or not os.path.exists(path):
        return _on_index(text, machine)
    if path.suffix == ".whl":
        return WheelSource(path)
    if _is_package(path):
        package = Path(os.path.abspath(path))
        return _installed(package, environment_at(package.parent))
    found = in_environment(environment_at(path))
    if not found:
        raise NoTensorFlow(f"{text}: no TensorFlow is installed here")
    return found


def in_environment(environment: Environment) -> Source | None:
    for site in environment.sites:
        if _is_package(site / "tensorflow"):
            return _installed(site / "tensorflow", environment)
    return None


def _default() -> Source:
    searched: dict[str, None] = {}
    for environment in default_environments():
        if found := in_environment(environment):
            return found
        searched[environment.label] = None
    raise NoTensorFlow(
        f"no TensorFlow found in {' or '.join(searched)}. Activate its environment, or name one: "
        "--tf PATH, or --tf tensorflow-cpu==2.18.0 to download it"
    )


def _is_package(folder: Path) -> bool:
    natives = (f"{names.FRAMEWORK}*", "python/_pywrap_tensorflow_internal.*")
    return os.path.isdir(folder) and any(any(folder.glob(pattern)) for pattern in natives)


def _on_index(text: str, machine: str) -> Source:
    from packaging.utils import canonicalize_name

    from abicheck.artifacts.index import host_machine, parse_requirement, published_versions

    requirement = parse_requirement(text)
    name = canonicalize_name(requirement.name) if requirement else ""
    if not requirement or not (requirement.specifier or names.DISTRIBUTION.fullmatch(name)):
        raise AbicheckError(
            f"--tf {text}: no such file or folder, nor a requirement like tensorflow-cpu==2.18.0"
        )
    machine = machine or host_machine()
    for clause in requirement.specifier:
        if clause.operator == "==" and not clause.version.endswith("*"):
            return IndexSource(name, clause.version, machine)
    published = published_versions(name, machine, prereleases=name.startswith("tf-nightly"))
    matching = list(requirement.specifier.filter(published))
    if not matching:
        raise AbicheckError(f"{text}: the index has no such wheel for Linux {machine}")
    return IndexSource(name, str(matching[-1]), machine)


def _installed(package: Path, environment: Environment) -> Source:
    owners = _owners(package)
    if not owners:
        return InstalledSource(InstalledFiles(package, Metadata(), "source"), environment, [])
    described = [read_metadata(file_reader(owner)) for owner in owners]
    installer = "conda" if b"conda" in file_reader(owners[0])("INSTALLER") else "pip"
    warnings = []
    if len(owners) > 1:
        rivals = " and ".join(f"{each.name} {each.version}" for each in described)
        warnings.append(
            f"{rivals} all own {package}. Its files are those of {described[0].name}; "
            "uninstall them all, then install one."
        )
    return InstalledSource(InstalledFiles(package, described[0], installer), environment, warnings)


def _owners(package: Path) -> list[Path]:
    """The distributions that installed this folder, the one whose files are there now first."""
    framework = package / f"{names.FRAMEWORK}.so.2"
    size = b"%d" % framework.stat().st_size if framework.exists() else b""
    entry = re.compile(rb"tensorflow/%s,[^,]*,(\d*)" % re.escape(framework.name.encode()))
    ranked = []
    for folder in package.parent.glob("*.dist-info") if package.name == "tensorflow" else ():
        if not re.search("tensorflow|^tf[_-]", folder.name, re.IGNORECASE):
            continue
        record = b"\n" + file_reader(folder)("RECORD")
        project = folder.name.partition("-")[0].replace("_", "-").lower()
        is_unlisted = len(record) == 1 and names.DISTRIBUTION.fullmatch(project)
        if b"\ntensorflow/__init__.py," in record or is_unlisted:
            listed = entry.search(record)
            ranked.append((bool(listed and listed[1] == size), folder.stat().st_mtime, folder))
    return [folder for _, _, folder in sorted(ranked, reverse=True)]


def is_tensorflow(text: str) -> bool:
    """Whether this names a TensorFlow rather than an extension."""
    path = Path(text)
    if not os.path.exists(path):
        return bool(names.DISTRIBUTION.fullmatch(re.split("[=<>~!]", text)[0].replace("_", "-")))
    if path.suffix == ".whl":
        return bool(names.DISTRIBUTION.fullmatch(path.name.partition("-")[0].replace("_", "-")))
    if path.is_file():
        return path.name.startswith("python") and ".so" not in path.name
    return _is_package(path) or in_environment(environment_at(path)) is not None
