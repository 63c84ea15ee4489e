"""Rules about symbols that another TensorFlow exports."""

from collections.abc import Iterator

from abicheck.facts.case import Subject
from abicheck.rules.advice import (
    REBUILD,
    install_command,
    missing_symbols,
    other_builds,
    switch_or_rebuild,
)
from abicheck.rules.rule import Fault, Rule
from abicheck.tf import names
from abicheck.tf.releases import releases


def check_release(subject: Subject) -> Iterator[Fault]:
    if absences := subject.missing.get("tensorflow-release"):
        yield missing_symbols(
            absences,
            "calls functions of another TensorFlow release",
            switch_or_rebuild(subject),
        )


def check_flavor(subject: Subject) -> Iterator[Fault]:
    absences = subject.missing.get("tensorflow-flavor")
    if not absences:
        return
    tf, table = subject.tf, releases()
    builds = other_builds(subject.origin, tf)
    pin = table.pin(builds & table.of_minor(tf.minor) or builds, tf.distribution)
    if tf.installer == "pip" and tf.distribution.endswith("-cpu"):
        full = tf.distribution.removesuffix("-cpu")
        message = f'needs parts of "{full}" that "{tf.distribution}" leaves out'
        pin = pin or f"{full}=={tf.version}"
    else:
        message = f"built for another build of TensorFlow than this {tf.installer} one"
    rebuild = f"rebuild it: {REBUILD}"
    is_gpu = all(names.is_gpu_symbol(absence.symbol) for absence in absences)
    yield missing_symbols(
        absences,
        message,
        f"{install_command(pin, tf)}\nor {rebuild}" if pin else rebuild,
        *(["It expects TensorFlow to supply the GPU runtime."] if is_gpu else []),
    )


RULES = [
    Rule(
        "tensorflow-release",
        "Needs symbols of another TensorFlow release",
        "TensorFlow's C++ functions move, change and disappear between minor releases, and most "
        "carry the version of abseil in their symbol (absl::lts_20230802). A library works with "
        "the minor release that it was built for. Install that release, install the extension's "
        "release for your TensorFlow, or rebuild.",
        check_release,
        is_about_loading=True,
    ),
    Rule(
        "tensorflow-flavor",
        "Right release, wrong build of it",
        "tensorflow, tensorflow-cpu and conda's packages export different symbols at the same "
        "version: some CUDA stubs and TensorFlow Lite helpers are only in the full wheel. Replace "
        "tensorflow-cpu with tensorflow, which runs without a GPU too, or rebuild.",
        check_flavor,
        is_about_loading=True,
    ),
]
