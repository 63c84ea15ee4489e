"""Write docs/compatibility.md from the catalogue."""

from collections.abc import Iterator
from pathlib import Path

from abicheck.advice import choice
from abicheck.db import catalogue
from abicheck.db.catalogue import Package, Release
from abicheck.db.releases import FLAVORS, releases
from abicheck.platforms.target import LINUX, MACOS, WINDOWS, TargetPython, spans

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"
HEAD = """\
# Which releases work together

For each TensorFlow, the release of each extension that was made for it. `abicheck match NAME...`
finds a set for your Python, and prints the line that installs it.

The tables are generated from [the catalogue](architecture.md#generated-data). "Works" means that
the release's wheel for Linux x86-64 passes `abicheck wheel` on that TensorFlow; nothing was run.
The other platforms are those that have a wheel of the release, and were not checked."""
PLATFORMS = {
    "Linux ARM": TargetPython(None, LINUX, "aarch64"),
    "macOS Intel": TargetPython(None, MACOS, "x86_64"),
    "macOS ARM": TargetPython(None, MACOS, "aarch64"),
    "Windows": TargetPython(None, WINDOWS),
}
X86 = TargetPython(None, LINUX, "x86_64")


def row(minor: str, release: Release) -> str:
    table, working = releases(), set()
    limits = []
    for flavor in FLAVORS:
        known = [b.version for b in table.builds if (b.distribution, b.minor) == (flavor, minor)]
        good = [version for version in known if release.works_with(flavor, version)]
        working |= {(flavor, version) for version in good}
        if known and good != known:
            limits.append(f"`{flavor}` {', '.join(good)} only" if good else f"not `{flavor}`")
    tensorflows = [r for r in catalogue.tensorflows(X86) if (r.name, r.version) in working]
    pythons = {python for each in tensorflows for python in X86.pythons(each.wheels)}
    cells = (
        minor + (f" ({'; '.join(limits)})" if limits else ""),
        release.version,
        spans(pythons & set(X86.pythons(release.wheels))) or "none in common",
        ", ".join(name for name, target in PLATFORMS.items() if target.accepts(release.wheels)),
    )
    return f"| {' | '.join(cells)} |"


def section(package: Package) -> Iterator[str]:
    yield f"## {package.name}"
    head = ["| TensorFlow | Release | Python | Other platforms |", "|---|---|---|---|"]
    yield "\n".join([*head, *(row(*pair) for pair in choice.pairs(package, X86).items())])
    if faulty := [release.version for release in package.releases if release.fault]:
        yield f"These have a library that fails on every TensorFlow: {', '.join(faulty)}."


def make_page() -> str:
    sections = (block for package in catalogue.extensions() for block in section(package))
    return "\n\n".join([HEAD, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(make_page())
