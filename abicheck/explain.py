"""Explains a rule name, a symbol or a pasted error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from abicheck.errors import AbicheckError
from abicheck.facts import signatures
from abicheck.facts.missing import investigate
from abicheck.facts.symbol_history import likely_cause, twins
from abicheck.rules import all_rules
from abicheck.runtimes import describe_version, runtime_fix
from abicheck.tf import names
from abicheck.tf.profile import Profile
from abicheck.tf.releases import FLAVOURS, releases

_SYMBOL = re.compile(r"undefined\s+symbol:\s*([\w.$]*\w)|\b_?(_Z[A-Z\d]\w{3,})", re.ASCII)
_VERSION = re.compile(
    r"version\s+[`'\u2018\"]?([\w.]+)['\u2019\"`]?\s+not\s+found"
    r"|\b((?:GLIBC|GLIBCXX|CXXABI)_[\d.]*\d)(?:$|\W{0,3}not found)"
)
_LIBRARY = re.compile(r"([^\s:'\"]{1,300}): cannot open shared object file")
_SYMPTOMS = {
    r"wrong type\.? Expected|Expected (N\w+E) got \1|RTTI disabled": "type-identity",
    r"Op with name \w+ already exists|Multiple OpKernel reg": "duplicate-op",
    r"wrong ELF class|invalid ELF header|Exec format error": "wrong-platform",
    r"Check failed: ref_\.load\(\) == 0": "debug-build",
    r"Op type not registered": "bundled-tensorflow",
    r"Segmentation fault|SIGSEGV": "vtable-layout",
}
_FIND_IT = "To find the library at fault and the pip line that mends it: abicheck env"
_MOST_SYMBOLS = 10


@dataclass(frozen=True)
class Explanation:
    subject: str
    rule: str
    summary: str
    explanation: str
    evidence: tuple[str, ...] = ()
    exported_by: tuple[str, ...] = ()  # minor releases
    help: str = ""


def explain(text: str, tf: Profile | None) -> list[Explanation]:
    text = re.sub(r"\x1b\[[\d;]*m", "", text).strip()
    if text in all_rules():
        return [_explanation(text, text)]
    if re.search(r"undefined symbol:\s*\w+::", text):
        raise AbicheckError("that symbol is demangled: give it as the loader printed it, from _Z")
    symbols = [named or bare for named, bare in _SYMBOL.findall(text)]
    if "undefined symbol" in text:  # other mangled names in a traceback are only frames
        symbols = [named for named, _ in _SYMBOL.findall(text) if named]
    found = [*_versions(text), *_libraries(text, tf)]
    # TensorFlow logs the CUDA libraries that it lacks and carries on, so look further.
    symptoms = [] if "undefined symbol" in text else list(_symptoms(text))[:1]
    found += symptoms or [
        _symbol(name, tf) for name in list(dict.fromkeys(symbols))[:_MOST_SYMBOLS]
    ]
    if found:
        return found
    if re.fullmatch(r"[\w-]+", text, re.ASCII):
        import difflib

        close = difflib.get_close_matches(text.lower().replace("_", "-"), all_rules(), n=1)
        if close:
            raise AbicheckError(f"unknown rule '{text}': did you mean '{close[0]}'?")
        if "-" not in text:
            return [_symbol(text, tf)]
    raise AbicheckError(
        "found no rule name, symbol or loader error in that text. "
        f"The rules are {', '.join(all_rules())}"
    )


def _explanation(
    subject: str, rule: str, *evidence: str, help: str = "", exported_by: tuple[str, ...] = ()
) -> Explanation:
    found = all_rules()[rule]
    return Explanation(subject, rule, found.summary, found.explanation, evidence, exported_by, help)


def _symbol(symbol: str, tf: Profile | None) -> Explanation:
    table = releases()
    builds = table.exporting(symbol) or 0
    absence = investigate(symbol, tf) if tf else None
    rule = likely_cause(symbol, absence)
    evidence = [f"It means {signatures.readable(symbol)}"] if symbol.startswith("_Z") else []
    by_flavour = {
        flavour: table.describe(builds & table.of_flavour(flavour)) for flavour in FLAVOURS
    }
    if not builds:
        evidence.append("No known release's libtensorflow_framework exports it.")
    elif len(set(by_flavour.values())) == 1:
        evidence.append(f"TensorFlow {table.describe(builds)} exports it.")
    else:
        evidence += [
            f"{name} exports it in {span or 'no release'}." for name, span in by_flavour.items()
        ]
    for twin in [name for causes, name in twins(symbol) if rule in causes][:1]:
        span = table.describe(table.exporting(twin) or 0)
        evidence.append(f"TensorFlow {span} has {signatures.readable(twin)}")
    if absence and absence.held_by:
        evidence.append(
            f"The installed {tf} has it in {absence.held_by}. If the error came from this "
            "environment, the library is not linked to that file."
        )
    elif absence:
        nearest = f", but has {signatures.readable(absence.nearest)}" if absence.nearest else "."
        evidence.append(f"The installed {tf} lacks it{nearest}")
    help, pin = _FIND_IT, table.pin(builds, tf.distribution if tf else "tensorflow")
    if rule == "not-linked":
        help = f"link the library with -l:{names.FRAMEWORK}.so.2 after its object files\n{help}"
    elif pin and not (absence and absence.held_by):
        help = f'the newest release that has it: pip install "{pin}"\n{help}'
    elif rule != "undefined-symbol":
        help = f"rebuild the library: abicheck rebuild --config=manylinux2014\n{help}"
    return _explanation(symbol, rule, *evidence, help=help, exported_by=tuple(table.minors(builds)))


def _versions(text: str) -> Iterator[Explanation]:
    for version in dict.fromkeys(quoted or bare for quoted, bare in _VERSION.findall(text)):
        if describe_version(version) == version and names.FRAMEWORK in text:
            evidence, fix = "The library was linked to another TensorFlow release.", _FIND_IT
        else:
            evidence = f"Something needs {describe_version(version)}; the loaded runtime is older."
            fix = f"{runtime_fix(version)}\nor rebuild it: abicheck rebuild --config=manylinux2014"
        yield _explanation(version, "symbol-version", evidence, help=fix)


def _libraries(text: str, tf: Profile | None) -> Iterator[Explanation]:
    for path in dict.fromkeys(_LIBRARY.findall(text)):
        name = path.rpartition("/")[2]
        if not names.is_library(name):
            evidence, fix = (
                [],
                "install the package that provides it, or put its folder on LD_LIBRARY_PATH",
            )
        elif name.endswith(".so.1") or (tf and name not in [x.name for x in tf.libraries]):
            evidence, fix = (
                [f"{tf or 'TensorFlow 2'} has no such file: it is another release's."],
                _FIND_IT,
            )
        else:
            evidence = [
                "This file is on no search path: it is found once TensorFlow has loaded it."
            ]
            fix = "import tensorflow before loading the library, in an environment that has it"
        yield _explanation(name, "missing-library", *evidence, help=fix)


def _symptoms(text: str) -> Iterator[Explanation]:
    for pattern, rule in _SYMPTOMS.items():
        if match := re.search(pattern, text):
            yield _explanation(
                match[0],
                rule,
                "This is one possible cause: the text alone cannot confirm it.",
                help="to confirm it or rule it out: abicheck run -- python your_script.py",
            )
