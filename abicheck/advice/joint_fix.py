"""One change of releases for several results: what suits one of them may break another."""

from collections.abc import Iterable
from dataclasses import replace

from abicheck.outcomes import Finding, Fix, format_fixes
from abicheck.results import Result


def with_joint_fix(result: Result, advice: str, command: str) -> Result:
    """Return `result` with this fix in place of each of its own that changes releases."""
    joint = Fix(advice, command, changes_releases=True, is_joint=True)

    def changed(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(map(with_joint, findings))

    def with_joint(finding: Finding) -> Finding:
        fixes = tuple(dict.fromkeys(joint if x.changes_releases else x for x in finding.fixes))
        return replace(finding, fixes=fixes, help=format_fixes(fixes))

    libraries = tuple(replace(x, findings=changed(x.findings)) for x in result.libraries)
    return replace(result, findings=changed(result.findings), libraries=libraries)
