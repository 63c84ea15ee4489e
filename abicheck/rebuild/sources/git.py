"""Checks out the tag of a release from a git repository."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from abicheck import cache
from abicheck.cache import folders
from abicheck.compilers.conda import Conda
from abicheck.errors import AbicheckError
from abicheck.inputs.git import complaint_in, options_and_variables, remote_of
from abicheck.rebuild.processes import run_supervised
from abicheck.urls import Url
from abicheck.util import progress

_WEB_ADDRESS = re.compile(r"(?:git\+)?(https?)://([A-Za-z0-9][\w.-]*(?::\d+)?)((?:/[\w.~+-]+)+)/?")
_FORGES = ("github.com", "www.github.com", "bitbucket.org", "codeberg.org")
_HEAD = "HEAD"
_LISTING_SECONDS, _FETCHING_SECONDS = 60, 1800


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
    """A git repository whose tags can be listed, and checked out into the cache."""

    def __init__(self, location: Url, conda: Conda) -> None:
        """`location` may also be the path of a clone, or an address in the form of scp's."""
        self._location, self._conda = location, conda
        self._remote = remote_of(location)
        if os.path.exists(self._remote):
            self._remote = os.path.abspath(self._remote)

    def tag_of(self, project: str, version: Version) -> Tag | None:
        """Return the shortest tag of a version, such as v1, 1.2.0, project-1.2 or project@1.2."""
        listed = self._git("ls-remote", "--tags", "--", self._remote, seconds=_LISTING_SECONDS)
        # An annotated tag comes twice, and then with ^{} for its commit.
        rows = re.findall(r"(?m)^(\w+)\trefs/tags/([^\s^]+)", listed)
        commits = {name: commit for commit, name in rows}
        for name in sorted(commits, key=len):
            if _version_of_tag(name, project) == version:
                return Tag(name, commits[name])
        return None

    def head(self) -> Tag | None:
        """Return the commit of the default branch, as if it were a tag."""
        listed = self._git("ls-remote", "--", self._remote, _HEAD, seconds=_LISTING_SECONDS)
        found = re.search(rf"(?m)^(\w+)\t{_HEAD}$", listed)
        return Tag(_HEAD, found[1]) if found else None

    def checkout(self, tag: Tag, only: Sequence[str] = ()) -> Path:
        """Return a folder in the cache with a tag's files, fetching them the first time.

        `only` names folders. With those, no other file is fetched if the server allows that.
        """

        def clone(folder: Path) -> None:
            """Fetch the tag's one commit and its submodules into the cache's entry."""
            with progress.task(f"Fetching {tag.name} from {self._location}"):
                # `git clone --branch` would prefer a branch that has the tag's name.
                git, ref = partial(self._git, "-C", str(sources)), f"refs/tags/{tag.name}"
                self._git("init", "--quiet", str(sources))
                git("remote", "add", "--", "origin", self._remote)
                filters = []
                if only:
                    git("sparse-checkout", "set", *only)
                    filters.append("--filter=blob:none")
                wanted = _HEAD if tag.name == _HEAD else f"{ref}:{ref}"
                git("fetch", "--quiet", "--depth=1", *filters, "origin", wanted)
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
        """Run git and return its output. Raises `AbicheckError` if it fails or times out."""
        git = shutil.which("git") or str(self._conda.provide("git") / "bin/git")
        options, variables = options_and_variables(self._location)
        try:
            done = run_supervised(
                [git, *options, *arguments],
                env=variables,
                timeout=seconds,
                keeps_server=True,  # such as git's own cache of logins
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except subprocess.TimeoutExpired as error:
            raise AbicheckError(f"git had no answer in {seconds} seconds") from error
        if done.returncode:
            raise complaint_in(done.stderr)
        return done.stdout.decode(errors="replace")


def _version_of_tag(tag: str, project: str) -> Version | None:
    """Return the version that a tag stands for, unless the tag is another project's.

    One repository may hold several projects.
    """
    name = "[-_.]+".join(map(re.escape, project.split("-")))
    parts = re.fullmatch(rf"(?i)(?:release|rel|version|{name})?[-_/@]?[vr]?\.?(\d.*)", tag)
    if parts:
        with suppress(InvalidVersion):
            return Version(parts[1].replace("_", "."))
    return None
