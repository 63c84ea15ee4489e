"""Python projects, and the real tools that lock them against an index on this machine."""

import io
import os
import subprocess
import sys
import tarfile

from tests.support import downloads
from tests.support.rebuilding import tree
from tests.support.running import report

PYTHON = f"3.{sys.version_info.minor}"
PLATFORM = "manylinux_2_17_x86_64"


def check(index, *arguments, **variables):
    """The report of `abicheck env`, with this index and no other."""
    return report("env", "--offline", *arguments, env=index.variables | variables)


def verdicts(document):
    assert not document["errors"], document["errors"]
    return {(each["name"], each["version"]): each["verdict"] for each in document["results"]}


def sdist(folder, name, files, version="1.0"):
    """An sdist as setuptools made them before PKG-INFO had the requirements."""
    folder.mkdir(parents=True, exist_ok=True)
    described = f"Metadata-Version: 1.1\nName: {name}\nVersion: {version}\n"
    path = folder / f"{name}-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for member, text in {"PKG-INFO": described, "setup.py": "", **files}.items():
            (info := tarfile.TarInfo(f"{name}-{version}/{member}")).size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
    return path


def commit(folder):
    """Make a git repository of a folder."""
    who = "-c user.name=a -c user.email=a@example.org"
    subprocess.run(
        f"git init -q; git add .; git {who} commit -qm a", shell=True, cwd=folder, check=True
    )
    return folder


def lockers():
    """The interpreter that has Poetry, pip-tools and a pip that locks."""
    return downloads.environment("lock-tools", "3.11", "poetry>=2.1", "pip-tools", "pip>=25.1")


def pdm_python():
    return downloads.environment("pdm", "3.11", "pdm", "hishel<2")  # 2 breaks PDM


def project(folder, *dependencies, more=""):
    lines = f'name = "app"\nversion = "1"\nrequires-python = ">={PYTHON},<4"'
    text = f"[project]\n{lines}\ndependencies = {list(dependencies)}\n{more}"
    return tree(folder, {"pyproject.toml": text})


def run(*words, index, **options):
    variables = (
        os.environ | index.variables | {"UV_DEFAULT_INDEX": index.variables["PIP_INDEX_URL"]}
    )
    variables |= {
        "POETRY_VIRTUALENVS_CREATE": "0",
        "POETRY_KEYRING_ENABLED": "0",
        "UV_NO_CACHE": "1",
        "PDM_CHECK_UPDATE": "0",
        "PDM_USE_VENV": "0",
        "PDM_PYTHON": sys.executable,
        "PIPENV_VENV_IN_PROJECT": "1",
    }
    done = subprocess.run(
        list(map(str, words)), env=variables, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr + done.stdout


def uv(*words, index):
    run(sys.executable, "-m", "uv", *words, index=index)
