"""The table of member layouts."""

from collections import defaultdict

from abicheck.compilers.compiler import Compiler
from abicheck.compilers.conda import Conda
from abicheck.layout import model
from abicheck.layout.of_host import compute_for, key_of
from abicheck.tensorflow.host import Host
from abicheck.util.table_file import TableFile, pack


def add(host: Host, is_newest_patch: bool) -> None:
    """Add a host's layouts, or replace them. A nightly is listed under its whole version."""
    file = TableFile(model.TABLE.read_bytes())
    facts = file.facts
    number = facts["digests"].setdefault(key_of(host), facts["count"])
    facts["count"] = max(facts["count"], number + 1)
    if is_newest_patch:
        facts["minors"][host.version if host.is_nightly else host.minor] = number
    (compiler := Compiler("manylinux2014", host.profile.stdlib)).provision(Conda(announce=print))
    _, new = model.LayoutTable.contents({"": compute_for(host, compiler)}, {})
    rows = {}
    for name, table in file.tables.items():
        variants: dict[bytes, dict[str, int]] = defaultdict(dict)  # by key and text, who has it
        for key, row in table.starting_with(""):
            for bits, _, text in (variant.partition(" ") for variant in row.split("\0")):
                variants[key.encode()][text] = int(bits, 16) & ~(1 << number)
        for raw_key, row in new[name]:
            text = row.partition(" ")[2]
            variants[raw_key][text] = variants[raw_key].get(text, 0) | 1 << number
        rows[name] = [
            (key, "\0".join(f"{bits:x} {text}" for text, bits in texts.items() if bits))
            for key, texts in variants.items()
        ]
    model.TABLE.write_bytes(pack(facts, rows, level=9))
    model.known_layouts.cache_clear()
