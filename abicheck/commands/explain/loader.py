"""The loader's messages about versions and about files that it did not find."""

import re

from abicheck.abi import names
from abicheck.commands.explain.context import ErrorContext
from abicheck.commands.explain.explanation import FIND_IT, Details, Explanation, explained
from abicheck.commands.explain.pairs import advise_pair
from abicheck.platforms.target import numbers
from abicheck.platforms.versions import describe_version, runtime_fix
from abicheck.results import Fix
from abicheck.rules import missing_library, symbol_version
from abicheck.rules.advice import SUPPLY_LIBRARY
from abicheck.tensorflow.host import Host

_VERSION = re.compile(
    r"version\s+[`'\u2018\"]?([\w.]+)['\u2019\"`]?\s+not\s+found"
    r"|\b((?:GLIBC|GLIBCXX|CXXABI)_[\d.]*\d)(?:$|\W{0,3}not found)"
)
# TensorFlow logs the GPU libraries that it lacks, and carries on. A path is never searched for.
_LIBRARY = re.compile(
    r"(?m)^(?!.*Could not load dynamic library).*?(?<![^\s:'\"])"
    r"([^\s:'\"/]{1,300}): cannot open shared object"
)


def explain_version(context: ErrorContext) -> Explanation | None:
    versions = [quoted or bare for quoted, bare in _VERSION.findall(context.text)]
    if not versions:
        return None
    # Nothing cures too old a glibc but another system, so that comes first.
    version = max(versions, key=lambda each: (each.startswith("GLIBC_"), numbers(each)))
    if describe_version(version) == version and names.FRAMEWORK in context.text:
        details = Details(["The library was linked to another TensorFlow release."], [], [FIND_IT])
        advise_pair(context, details)
    else:
        needy = [*re.findall(r"required by ([^\s)]+)", context.text), "Something"][0]
        evidence = f"{needy} needs {describe_version(version)}; the loaded runtime is older."
        rebuild = [] if context.module == "tensorflow" else [context.rebuild]
        details = Details([evidence], [], [runtime_fix(version), *rebuild])
    return explained(version, symbol_version.PROVIDER_TOO_OLD, details)


def explain_library(context: ErrorContext, host: Host | None) -> Explanation | None:
    found = _LIBRARY.search(context.text)
    if not found:
        return None
    name, details = found[1], Details()
    if not names.is_library(name):
        details.fixes = [SUPPLY_LIBRARY]
        if re.match(r"libcu\w+\.so\.\d", name):
            details.evidence = ["It is part of CUDA. The number is the version that is needed."]
            details.causes = [
                "The library, or TensorFlow, was built for another CUDA than the one installed.",
                "That CUDA is installed, but its folder is not on LD_LIBRARY_PATH.",
            ]
        elif name.startswith("libpython"):
            details.evidence = [
                "conda and pyenv keep it in a lib folder that is on no search path."
            ]
    elif not name.endswith(".so.2") or (host and name not in [x.name for x in host.libraries]):
        details.evidence = [f"{host or 'TensorFlow 2'} has no such file: it is another release's."]
        details.fixes = [FIND_IT, context.rebuild]
        advise_pair(context, details)
    elif context.says("NotFoundError|load_op_library"):
        details.evidence = ["TensorFlow is loaded by then, and so would have supplied that file."]
        details.causes = ["The installed TensorFlow is 1.x, or is linked statically."]
        details.fixes = [FIND_IT, context.rebuild]
    else:
        details.evidence = ["It is on no search path: it is found once TensorFlow has loaded it."]
        details.causes = [
            "The library is loaded before TensorFlow, or by a program other than Python.",
            "Another major release of TensorFlow is installed, or none.",
        ]
        details.fixes = [
            Fix("import tensorflow before loading the library"),
            Fix("outside Python, put the folder that holds it on LD_LIBRARY_PATH"),
        ]
    return explained(name, missing_library.NOT_FOUND, details)
