"""Matches the globs that users write for libraries."""

from fnmatch import fnmatchcase


def matches_path(path: str, pattern: str) -> bool:
    """Whether a glob matches the whole path, its last parts, or a folder that holds it."""
    pattern = pattern.replace("\\", "/").removeprefix("./").removeprefix("**/").rstrip("/")
    return any(
        fnmatchcase(f"/{path}", form) for form in (pattern, f"*/{pattern}", f"*/{pattern}/*")
    )
