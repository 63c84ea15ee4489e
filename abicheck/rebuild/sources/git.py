"""Checks out the tag of a release from a git repository."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from abicheck import cache
from abicheck.cache import folders
from abicheck.compilers.conda import Conda
from abicheck.errors import AbicheckError
from abicheck.rebuild.processes import run_supervised
from abicheck.urls import Url
from abicheck.util import progress

_WEB_ADDRESS = re.compile(r"(?:git\+)?(https?)://([A-Za-z0-9][\w.-]*(?::\d+)?)((?:/[\w.~+-]+)+)/?")
_FORGES = ("github.com", "www.github.com", "bitbucket.org", "codeberg.org")
_LISTING_SECONDS, _FETCHING_SECONDS = 60, 1800
# Gives git a login that is then neither in its arguments, nor in any file or keychain.
_LOGIN_HELPER = (
    """!f() { printf 'username=%s\\npassword=%s\\n' "$ABICHECK_USER" "$ABICHECK_PASSWORD"; }; f"""
)


class Tag(NamedTuple):
    name: str
    commit: str


def repository_at(link: str) -> str | None:
    """Return the repository that a link from metadata is in, if it is a plain web address."""
    found = _WEB_ADDRESS.fullmatch(re.split("[#?]", link)[0])
    if not found:
        return None
    scheme, server, path = found.groups()
    if server in _FORGES:
        return f"https://{server.removeprefix('www.')}{'/'.join(path.split('/')[:3])}"
    return f"{scheme}://{server}{path.partition('/-/')[0]}"  # GitLab's pages follow /-/


class Repository:
    def __init__(self, location: Url, conda: Conda) -> None:
        """`location` may also be the path of a clone, or an address in the form of scp's."""
        self._location, self._conda = location, conda
        self._is_on_the_web = location.scheme in ("http", "https")
        # ssh needs its user's name, and takes no password from a URL.
        self._remote = str(location) if self._is_on_the_web else location.reveal()
        if os.path.exists(self._remote):
            self._remote = os.path.abspath(self._remote)

    def tag_of(self, project: str, version: Version) -> Tag | None:
        """Find a tag such as v1.2, 1.2.0 or project-1.2."""
        listed = self._git("ls-remote", "--tags", "--", self._remote, seconds=_LISTING_SECONDS)
        # An annotated tag comes twice, and then with ^{} for its commit.
        rows = re.findall(r"(?m)^(\w+)\trefs/tags/([^\s^]+)", listed)
        commits = {name: commit for commit, name in rows}
        names = sorted(commits, key=len)
        return next((Tag(n, commits[n]) for n in names if version in _meant(n, project)), None)

    def checkout(self, tag: Tag, only: Sequence[str] = ()) -> Path:
        """`only` names folders. With those, no other file is fetched if the server allows that."""

        def clone(folder: Path) -> None:
            with progress.task(f"Fetching {tag.name} from {self._location}"):
                # A clone would take a branch that has the tag's name.
                git, ref = partial(self._git, "-C", str(sources)), f"refs/tags/{tag.name}"
                self._git("init", "--quiet", str(sources))
                git("remote", "add", "--", "origin", self._remote)
                if only:
                    git("sparse-checkout", "set", *only)
                filters = ["--filter=blob:none"] if only else []
                git("fetch", "--quiet", "--depth=1", *filters, "origin", f"{ref}:{ref}")
                git("checkout", "--quiet", tag.commit)
                try:
                    git("submodule", "update", "--init", "--recursive")
                except AbicheckError as error:  # which the build may not need
                    self._conda.announce(f"Doing without its submodules: {error}")

        entry = cache.keyed("builds", "git-tag", [self._remote, tag, only])
        sources = entry / "sources"
        folders.make_once(entry, clone)
        return sources

    def _git(self, *arguments: str, seconds: int = _FETCHING_SECONDS) -> str:
        git = shutil.which("git") or str(self._conda.provide("git") / "bin/git")
        command = [git]
        variables = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
        if self._is_on_the_web and self._location.login:
            helper = f"credential.{self._location.origin}.helper"
            command += ["-c", f"{helper}=", "-c", f"{helper}={_LOGIN_HELPER}"]
            variables["ABICHECK_USER"], variables["ABICHECK_PASSWORD"] = self._location.login
        try:
            done = run_supervised(
                [*command, *arguments],
                env=variables,
                timeout=seconds,
                keeps_server=True,  # such as git's own cache of logins
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except subprocess.TimeoutExpired as error:
            raise AbicheckError(f"git had no answer in {seconds} seconds") from error
        if done.returncode:
            errors = done.stderr.decode(errors="replace")
            said = re.findall(r"(?m)^fatal: (.*)", errors) or [errors.strip()]
            raise AbicheckError(f"git says: {said[0]}")
        return done.stdout.decode(errors="replace")


def _meant(tag: str, project: str) -> Iterator[Version]:
    """Yield the version that a tag stands for, unless it is another project's in one repository."""
    parts = re.fullmatch(r"(.*?)[-_/]?[vVr]?\.?(\d+[._]\d.*)", tag)
    if parts and canonicalize_name(parts[1]) in ("", "release", "rel", "version", project):
        with suppress(InvalidVersion):
            yield Version(parts[2].replace("_", "."))
