"""Write abicheck/data/manylinux.json from the installed auditwheel's policy (MIT licence).

Each entry holds what a policy allows beyond the one before, under its glibc minor version.
"""

import json
from importlib import resources
from typing import Any

from abicheck.loader.glibc.manylinux import TABLE

MACHINES = ("x86_64", "aarch64", "ppc64le")


def additions(allowed: dict[str, set[str]]) -> dict[str, str]:
    seen: set[str] = set()
    added = {}
    for minor in sorted(allowed, key=int):
        added[minor] = " ".join(sorted(allowed[minor] - seen))
        seen |= allowed[minor]
    return added


def make_table() -> dict[str, Any]:
    source = resources.files("auditwheel") / "policy" / "manylinux-policy.json"
    policies = {
        policy["name"].rpartition("_")[2]: policy
        for policy in json.loads(source.read_text())
        if policy["name"] != "linux"
    }
    versions = {}
    for machine in MACHINES:
        families = {minor: p["symbol_versions"].get(machine) for minor, p in policies.items()}
        versions[machine] = additions(
            {
                minor: {f"{family}_{n}" for family, numbers in allowed.items() for n in numbers}
                for minor, allowed in families.items()
                if allowed
            }
        )
    libraries = additions({minor: set(p["lib_whitelist"]) for minor, p in policies.items()})
    return {"source": "auditwheel (MIT licence)", "libraries": libraries, "versions": versions}


if __name__ == "__main__":
    TABLE.write_text(json.dumps(make_table(), indent=1) + "\n")
