"""The requirement for TensorFlow that a wheel's matrix of verdicts supports."""

from collections.abc import Iterator

from packaging.version import Version

from abicheck.db.releases import FLAVORS


def supported_ranges(
    grid: dict[str, dict[str, str]], published: list[Version], ignored: list[str]
) -> Iterator[str]:
    """Yield for each flavor a requirement that admits what passed and nothing that did not."""
    for flavor in FLAVORS:
        tried = {Version(v): row[flavor] for v, row in grid.items() if flavor in row}
        passed = [
            v
            for v, verdict in tried.items()
            if verdict == "compatible" and f"{flavor}=={v}" not in ignored
        ]
        if not passed:
            continue
        first, last = passed[0], passed[-1]
        # A later patch that failed, or that the metadata kept out, closes the range at `last`.
        is_newest = all(
            v <= last for v in (*published, *tried) if v.release[:2] == last.release[:2]
        )
        clauses = [f">={first}", f"<{last.major}.{last.minor + 1}" if is_newest else f"<={last}"]
        for version in (v for v in tried if first < v < last and v not in passed):
            is_partial = any(v.release[:2] == version.release[:2] for v in passed)
            clauses.append(f"!={version}" if is_partial else f"!={version.major}.{version.minor}.*")
        yield flavor + ",".join(dict.fromkeys(clauses))
