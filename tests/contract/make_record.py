"""Rewrites `released/` for a release whose tests pass: python -m tests.contract.make_record"""

import dataclasses
import json
import os
import re
import sys
import tempfile
from operator import attrgetter
from pathlib import Path

import abicheck as api
from abicheck.cli.group import cli
from abicheck.rules import all_rules
from tests.contract.scenes import play
from tests.contract.test_released import RECORD, key_paths, options_of, parameters_of, promised


def record(scratch):
    scenes = play(scratch)
    for name, done in scenes.items():
        text = done.stdout.replace(str(scratch), "/demo").replace(sys.base_prefix, "/python")
        text = re.sub(r"/[^\s\"]*/(?=Python-3)", "/", text.replace(sys.prefix, "/venv"))
        (RECORD / f"{name}.json").write_text(json.dumps(json.loads(text), indent=1) + "\n")
    result = dataclasses.asdict(api.check_library("c.so", "tf/env"))
    interface = {
        "commands": {name: list(options_of(command)) for name, command in cli.commands.items()},
        "rules": list(all_rules()),
        "names": api.__all__,
        "signatures": {
            path: parameters_of(attrgetter(path)(api)) for path in promised("signatures")
        },
        "result": sorted(set(key_paths(json.loads(json.dumps(result))))),
        "defs.bzl": promised("defs.bzl"),
        "statuses": {name: done.returncode for name, done in scenes.items()},
        "config": dataclasses.asdict(api.load_config(RECORD / "config.toml")),
        "stamp": promised("stamp"),
    }
    (RECORD / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        record(Path(name))
