"""Facts in, findings out. Every module here that defines `RULES` is picked up."""

import importlib
import pkgutil
from functools import cache

from abicheck.rules.rule import Rule


@cache
def all_rules() -> dict[str, Rule]:
    found: list[Rule] = []
    for module in pkgutil.iter_modules(__path__):
        found += getattr(importlib.import_module(f"{__name__}.{module.name}"), "RULES", [])
    return {rule.name: rule for rule in sorted(found, key=lambda rule: rule.name)}
