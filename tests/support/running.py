"""Runs abicheck, and reads what it says."""

import json
import os
import subprocess
import sys

import jsonschema

from tests.support.build import ROOT, SOURCES


def schema_of(command):
    """The published schema, closed: users must allow later keys, but the tests must not."""

    def close(part):
        return {"additionalProperties": False} | part if "properties" in part else part

    name = command if command in ("inspect", "explain", "match") else "report"
    return json.loads((ROOT / f"abicheck/data/{name}.schema.json").read_text(), object_hook=close)


def abicheck(*arguments, env=None, **options):
    done = subprocess.run(
        [sys.executable, "-m", "abicheck", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        **options,
    )
    assert "Traceback" not in done.stderr or arguments[0] == "run"
    assert "internal error" not in done.stderr
    return done


def report(command, *arguments, **options):
    """The JSON report, checked against the published schema, with the exit status as "status"."""
    done = abicheck(command, "--format=json", *arguments, **options)
    assert done.stdout, done.stderr
    document = json.loads(done.stdout)
    jsonschema.Draft202012Validator(schema_of(command)).validate(document)
    return document | {"status": done.returncode}


def rules(result, severity="error"):
    return {finding.rule for _, finding in result.all_findings() if finding.severity == severity}


def finding(result, rule):
    return next(finding for _, finding in result.all_findings() if finding.rule == rule)


def exercise(python, *libraries):
    """What really happens to each library in real TensorFlow."""
    done = subprocess.run(
        [python, SOURCES / "exercise.py", *libraries], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
