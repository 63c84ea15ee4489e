"""Keeps text that was read from a binary as text, wherever it is shown."""

import json
import re


def plain(text: str) -> str:
    """Make text one line, with no terminal escapes, and no command to a CI runner."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    # GitHub reads `::name::` at the start of a line; it and Azure read `##[` and `##vso[` anywhere.
    return re.sub(r"^(\s*):(?=:)", r"\1\\x3a", re.sub(r"##(?=\w*\[)", r"#\\x23", text))


def as_json(document: object) -> str:
    return re.sub(r"##(?=\w*\[)", r"#\\u0023", json.dumps(document, indent=2)) + "\n"
