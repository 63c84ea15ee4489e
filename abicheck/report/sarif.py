"""SARIF 2.1.0, for code scanning."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import quote

from abicheck import __version__
from abicheck.report.groups import Group, grouped, headline, skipped_checks
from abicheck.report.safe import as_json, plain
from abicheck.results import Report, Result
from abicheck.rules import all_rules


def render(report: Report) -> str:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.explanation},
            "help": {"text": rule.explanation},
        }
        for rule in all_rules().values()
    ]
    notices = [("error", error.message) for error in report.errors]
    notices += [("warning", warning) for warning in report.warnings]
    notices += [("warning", f"skipped {s}") for r in report.results for s in skipped_checks(r)]
    notices += [("note", note) for result in report.results for note in result.notes]
    invocation = {
        "executionSuccessful": not report.errors,
        "toolExecutionNotifications": [{"level": k, "message": _message(t)} for k, t in notices],
    }
    run = {
        "tool": {"driver": {"name": "abicheck", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [
            _result(result, group) for result in report.results for group in grouped(result)
        ],
        "properties": {"suppressed": sum(len(result.suppressed) for result in report.results)},
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return as_json({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _message(*lines: str) -> dict[str, str]:
    """Brackets would make a link, and braces a placeholder (SARIF 3.11.5 and 3.11.6)."""
    escapes = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
    return {"text": "\n".join(plain(line).translate(escapes) for line in lines)}


def _result(result: Result, group: Group) -> dict[str, object]:
    finding = group.finding
    tensorflow = re.sub(r"\.dev\d+", "", str(result.tensorflow))  # each night's is the same alert
    identity = f"{result.name or result.artifact} {tensorflow} {finding.message}"
    digest = hashlib.sha256(plain(identity).encode()).hexdigest()
    location = {
        "physicalLocation": {"artifactLocation": {"uri": _uri(result)}, "region": {"startLine": 1}},
        "logicalLocations": [{"name": plain(path), "kind": "module"} for path in group.paths],
    }
    lines = [
        f"{headline(result)}: {finding.message}",
        *finding.evidence,
        *finding.help.splitlines(),
    ]
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(all_rules()).index(finding.rule),
        "level": group.level,
        "message": _message(*lines),
        "locations": [location],
        # GitHub's code scanning reads only the second. Without it, all of a wheel's are one alert.
        "partialFingerprints": {"cause/v1": digest, "primaryLocationLineHash": f"{digest[:16]}:1"},
    }


def _uri(result: Result) -> str:
    """Return a location with no version, or each release would open every alert again."""
    path = Path(result.artifact)
    if path.suffix == ".whl":
        path = path.with_name(re.sub(r"-\d[^-]*(-\d[^-]*)?(?=(-[^-]+){3}$)", "", path.name))
    elif result.name and not path.exists():
        path = Path(result.name)
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return quote(os.fsencode(os.path.relpath(path)))
