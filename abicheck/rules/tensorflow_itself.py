"""What TensorFlow lacks in an image, under the rules that say the same of an extension."""

from collections.abc import Iterator

from abicheck.analysis.context import CheckContext
from abicheck.loader.glibc.manylinux import split_version
from abicheck.outcomes import Fix
from abicheck.platforms.versions import describe_version
from abicheck.rules import missing_library, symbol_version
from abicheck.rules.rule import Diagnostic, Rule
from abicheck.util.words import sample

_PROVIDERS = {"GLIBC": "libc.so.6", "GLIBCXX": "libstdc++.so.6", "CXXABI": "libstdc++.so.6"}
_NEWER_BASE = Fix("build the image on a newer base, or with an older TensorFlow")
_SUPPLY = (
    Fix("install the system package that provides it"),
    Fix("if the image sets LD_LIBRARY_PATH, give its value with --library-path"),
)


def review(context: CheckContext) -> Iterator[tuple[Rule, Diagnostic]]:
    loader = context.loader
    if lacking := list(dict.fromkeys(loader.host_lacks)):
        message = f"needs {sample(lacking, 5)}, which {loader.description} lacks"
        yield (
            missing_library.NOT_FOUND,
            Diagnostic(message, _SUPPLY, ["`import tensorflow` fails."]),
        )
    loaded = {each.provider.linkage.soname: each for each in loader.host_scope}
    for version in context.host.profile.needs:
        provider = loaded.get(name := _PROVIDERS.get(split_version(version)[0], ""))
        if name and provider and version not in provider.provider.linkage.defined_versions:
            message = f"needs {describe_version(version)}, which the image's {name} lacks"
            evidence = [f"the file is {context.host.root.inner(provider.location)}"]
            yield (
                symbol_version.PROVIDER_TOO_OLD,
                Diagnostic(message, [_NEWER_BASE], evidence),
            )
