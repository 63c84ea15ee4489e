"""Reads from Bazel's build events what was built, and why the rest was not."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from abicheck.errors import AbicheckError
from abicheck.util.files import read_text

Event = dict[str, Any]


class Events:
    def __init__(self, path: Path) -> None:
        events = (json.loads(line) for line in read_text(path).split("\n") if line.endswith("}"))
        try:
            self._by_id: dict[str, Event] = {_key(event["id"]): event for event in events}
            self.files, self.failures = self._files(), self._failures()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise AbicheckError(f"{path}: Bazel's account of the build is damaged") from error

    def _files(self) -> dict[str, Path]:
        """Map the built targets' files by their path in the workspace."""
        return {
            str(file["name"]): _path(file)
            for event in self._by_id.values()
            if event.get("completed", {}).get("success")
            for group in event["completed"].get("outputGroup", [])
            for file in self._files_in(group)
            if "uri" in file
        }

    def _failures(self) -> dict[str, str]:
        """Map each failed target to the words of Bazel or of the compiler."""
        failed: dict[str, str] = {}
        for event in self._by_id.values():
            identity = event["id"].get("targetCompleted") or event["id"].get("targetConfigured")
            is_sound = "configured" in event or event.get("completed", {}).get("success")
            if identity and not is_sound:
                causes = [self._by_id.get(_key(child), {}) for child in event.get("children", [])]
                said = "\n".join(filter(None, map(_words, causes))) or _words(event)
                said = said or _unloaded(event)
                failed[str(identity["label"])] = said or failed.get(identity["label"], "")
        return failed

    def _files_in(self, holder: Event) -> Iterator[Event]:
        yield from holder.get("files", [])
        for inner in holder.get("fileSets", []):
            yield from self._files_in(self._by_id[_key({"namedSet": inner})]["namedSetOfFiles"])


def _key(identity: Event) -> str:
    return json.dumps(identity, sort_keys=True)


def _path(file: Event) -> Path:
    return Path(unquote(urlparse(file["uri"]).path))


def _words(event: Event) -> str:
    action = event.get("action") or event.get("completed") or {}
    stderr = read_text(_path(action["stderr"])) if "uri" in action.get("stderr", {}) else ""
    detail = action.get("failureDetail", {}).get("message")
    return str(stderr or detail or event.get("aborted", {}).get("description", ""))


def _unloaded(event: Event) -> str:
    """Name the dependency that failed to load, for which Bazel gives no event of its own."""
    labels = (
        child.get("unconfiguredLabel", {}).get("label") for child in event.get("children", [])
    )
    return "".join(f"it needs {label}, which Bazel could not load\n" for label in labels if label)
