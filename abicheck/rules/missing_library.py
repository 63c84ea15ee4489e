import posixpath
import shlex
from collections.abc import Iterator

from abicheck.facts.case import Subject
from abicheck.rules.advice import external_options, sample, switch_or_rebuild
from abicheck.rules.rule import Fault, Rule
from abicheck.tf import names


def check(subject: Subject) -> Iterator[Fault]:
    case = subject.case
    lacking = dict.fromkeys(missing.name for missing in subject.load.missing_libraries)
    from_system = []
    for name in lacking:
        if subject.is_external_library(name, "missing-library"):
            continue
        if name in case.file_names:
            folder = posixpath.dirname(case.file_names[name]) or "."
            steps = posixpath.relpath(folder, posixpath.dirname(subject.library.path) or ".")
            yield Fault(
                f"needs {name}, which is in the package but not on its search path",
                f"link with -Wl,-rpath,{shlex.quote(f'$ORIGIN/{steps}')}",
                [f"the file is {case.file_names[name]}"],
            )
        elif names.is_library(name):
            yield Fault(
                f"needs {name}, which this TensorFlow does not have",
                switch_or_rebuild(subject),
                [f"TensorFlow has {sample([library.name for library in subject.tf.libraries])}"],
            )
        else:
            from_system.append(name)
    if from_system:
        yield Fault(
            f"needs {sample(from_system, 5)}, which {case.runtime.system.description} lacks",
            "install the package that provides it, or put its folder on LD_LIBRARY_PATH\n"
            f"or if users supply it: {external_options(from_system)}",
        )


RULES = [
    Rule(
        "missing-library",
        "A needed library is nowhere on its search path",
        "The loader looks for each needed library among those already loaded, then on RPATH, "
        "LD_LIBRARY_PATH and RUNPATH, then in the system's folders, and fails with 'cannot open "
        "shared object file'. Install it or ship it in the wheel. If users are meant to supply it, "
        "as with CUDA or FFmpeg, list it under external-libraries.",
        check,
        is_about_loading=True,
    )
]
