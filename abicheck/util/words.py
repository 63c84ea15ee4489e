"""Small helpers for sentences."""

from collections.abc import Sequence


def sample(items: Sequence[str], most: int = 3) -> str:
    """List the first few items, and count the rest."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def counted(count: int, noun: str, plural: str = "") -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {plural or noun + 's'}"
