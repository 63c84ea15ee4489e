"""Python projects, and the real tools that lock them against an index on this machine."""

import os
import subprocess
import sys

from tests.support import downloads
from tests.support.rebuilding import tree

PYTHON = f"3.{sys.version_info.minor}"


def lockers():
    """The interpreter that has Poetry, pip-tools and a pip that locks."""
    return downloads.environment("lock-tools", "3.11", "poetry>=2.1", "pip-tools", "pip>=25.1")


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
    }
    done = subprocess.run(
        list(map(str, words)), env=variables, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr + done.stdout


def uv(*words, index):
    run(sys.executable, "-m", "uv", *words, index=index)
