"""Update the list of rules at the end of docs/rules.md, from the rules' own files.

A rule's first paragraph is generated. Any that follow, on its method and limits, are kept.
"""

import textwrap
from pathlib import Path

from abicheck.rules import all_rules

PAGE = Path(__file__).parent.parent / "docs" / "rules.md"


def make_page() -> str:
    head, *entries = PAGE.read_text().strip().split("\n\n### ")
    kept = {name: rest[1:] for name, *rest in (entry.split("\n\n") for entry in entries)}
    blocks = [head]
    for rule in all_rules().values():
        text = f"**{rule.summary}.** {rule.explanation}".replace("<", "&lt;")
        first = textwrap.fill(text, 100, break_on_hyphens=False)
        blocks += [f"### {rule.name}", first, *kept.get(rule.name, [])]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(make_page())
