"""Stands in for cc, c++ or nvcc: turns a project's command into the toolchain's, and runs it.

It is copied beside a settings.json and started for every file, so it imports nothing of abicheck.
"""

import glob
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

Settings = dict[str, list[str]]

LINK_LOG = "ABICHECK_LINK_LOG"  # a file that gets the folders which links search
STEP_LOG = "ABICHECK_STEP_LOG"  # a file that gets each compilation and link, and how it ended
_IN_NVCC = "ABICHECK_IN_NVCC"
_CXX = (".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".ii")
_JOINED = ("-I", "-L", "-l", "-D", "-U", "-x", "-isystem")
_WITH_VALUE = {"-o", "-MF", "-MT", "-MQ", "-include", "-iquote", "-idirafter", "-Xlinker"}
_SHORT_FORMS = {
    "--shared": "-shared",
    "--output-file": "-o",
    "--compile": "-c",
    "--device-c": "-dc",
    "--device-link": "-dlink",
}
_NO_LINK = {"-c", "-dc", "-dlink", "-S", "-E", "-M", "-MM", "-fsyntax-only"}
_TENSORFLOW = re.compile(r"(?:-l:lib|-l|.*/lib|lib)tensorflow_(framework|cc)(\.so[.\d]*)?")
# Each would bring a second runtime, or hide what must be shared with the first.
_RUNTIME = re.compile(r"-lcudart|-static-libstdc\+\+|-stdlib=.*|-Wl,--exclude-libs[,=]ALL")
_X86_ONLY = re.compile(
    r"-m(arch=(?!armv).*|tune=.*|64|(no-)?(avx|s?sse|fma|f16c|bmi|popcnt|pclmul|aes|fpmath).*)"
    r"|-fcf-protection.*"
)
# TensorFlow's wheels need AVX and no more.
ABOVE_BASELINE = re.compile(
    r"-march=(?!(x86-64(-v2)?|nocona|core2|corei7(-avx)?|nehalem|westmere|sandybridge|k8)$).+"
    r"|-m(avx2|avx512\w*|avx10\S*|avxvnni|amx-\w+|fma4?|f16c|bmi2?|lzcnt|movbe)"
)
_CHOOSES_AT_RUN_TIME = re.compile(
    rb"__builtin_cpu_(supports|is)|__get_cpuid|__cpuid|TestCPUFeature|target_clones|cpuinfo_has"
)
_NAMES_A_PROCESSOR = re.compile(
    r"(?i:avx|haswell|skylake|fma\d)|(?<![a-z])fma(?![a-z])|(Fma|FMA)(?![a-zA-Z])"
)
_NVCC_SETTING = re.compile(
    r"--?(std|gencode|generate-code|arch|gpu-architecture|code|gpu-code|ccbin|compiler-bindir"
    r"|cudart)(=.*)?"
)
_NVCC_AS_CLANG = {
    "ftz": "-fgpu-flush-denormals-to-zero",
    "use_fast_math": "-fgpu-approx-transcendentals",
    "lineinfo": "-gline-tables-only",
    "allow-unsupported-compiler": "",
    "extended-lambda": "",
}


def main(role: str, words: list[str]) -> None:
    """Run the toolchain's command for a project's arguments, log it, and exit with its status.

    `role` is the program that was called: "cc", "c++", "nvcc" or "bazel-cc".
    """
    here = os.path.dirname(__file__)
    with open(f"{here}/settings.json") as file:
        settings: Settings = json.load(file)
    step_log = os.environ.get(STEP_LOG)
    if _IN_NVCC in os.environ:  # only the outermost command is a step
        step_log = None
    if role in ("cc", "c++"):
        words = list(_with_response_files_read(words))
    words = list(_normalised(words))
    if settings["is_cross"]:
        words = [word for word in words if not _X86_ONLY.fullmatch(word)]
    if role == "bazel-cc" and _is_cuda(words):
        role, words = "nvcc", list(_from_bazel(words))
    if role == "nvcc" and settings["clang_cuda"] and _inputs(words):
        nvcc_words = list(_for_nvcc(words))
        command = _compiler_command("c++", list(_for_clang(nvcc_words, settings)), settings)
    elif role == "nvcc":
        os.environ[_IN_NVCC] = "1"
        command = [*settings["nvcc"], f"-ccbin={here}/bin/c++", *_for_nvcc(words)]
        # The C++ link adds CUDA's runtime. To nvcc, having none also means no device link.
        if "-dlink" not in words:
            command.append("-cudart=none")
    elif role == "bazel-cc":  # Bazel has added the toolchain's flags itself
        command = [*settings["cc"], *(word for word in words if not _is_for_nvcc(word))]
    else:
        command = _compiler_command(role, words, settings)
    if settings["lowers_processor"] and _try_baseline_processor(command, words):
        status = 0
    elif step_log:
        status = os.spawnv(os.P_WAIT, command[0], command)
    else:
        os.execv(command[0], command)
    if step_log:
        _log_step(status, words, step_log)
    sys.exit(status)


def _try_baseline_processor(command: list[str], words: list[str]) -> bool:
    """Run a command without its flags for newer processors, if it has any, and return its success.

    They stay for a file that is one of several to choose from, and for one that needs them.
    """
    if not any(map(ABOVE_BASELINE.fullmatch, words)):
        return False
    if "-" in words:  # standard input can be read only once
        return False
    if _is_processor_variant(words):
        return False
    import subprocess

    lowered = list(command)
    for index, word in enumerate(command):
        if ABOVE_BASELINE.fullmatch(word):
            lowered[index] = "-mavx"
    done = subprocess.run(lowered, capture_output=True)
    if done.returncode:
        return False
    sys.stdout.buffer.write(done.stdout)
    sys.stderr.buffer.write(done.stderr)
    return True


def _is_processor_variant(words: list[str]) -> bool:
    """Whether a command's files are named for a processor, or check the processor at run time."""
    sources = [name for name in _inputs(words) if name.endswith((*_CXX, ".c"))]
    for name in (*sources, _output(words)):
        if _NAMES_A_PROCESSOR.search(os.path.basename(name)):
            return True
    for name in filter(os.path.isfile, sources):
        with open(name, "rb") as file:
            if _CHOOSES_AT_RUN_TIME.search(file.read()):
                return True
    return False


def _log_step(status: int, words: list[str], log: str) -> None:
    """Append a line of JSON to `log`, with a command's exit status, output, inputs and flags."""
    output = _output(words)
    inputs = [os.path.abspath(name) for name in _inputs(words)]
    is_link = not _NO_LINK & set(words)
    if inputs and not output:
        stem = os.path.splitext(os.path.basename(inputs[0]))[0]
        output = "a.out" if is_link else f"{stem}.o"
    flags = [word for word in words if word[:2] in ("-s", "-D", "-U", "-m")]
    with open(log, "a") as file:
        file.write(json.dumps([status, os.path.abspath(output), inputs, is_link, flags]) + "\n")


def _output(words: list[str]) -> str:
    """Return the file that a command's last -o names, or "" if it has none."""
    return dict(pairwise(words)).get("-o", "")


def _inputs(words: list[str]) -> list[str]:
    """Return a command's input files: the words that are neither an option nor its value."""
    inputs = []
    for previous, word in pairwise(["", *words]):
        if previous not in _WITH_VALUE and not re.match("-.", word):
            inputs.append(word)
    return inputs


def _with_response_files_read(words: list[str]) -> Iterator[str]:
    """Yield the words, with each `@file` replaced by the arguments in that file."""
    for previous, word in pairwise(["", *words]):
        arguments = [word]
        if word.startswith("@") and not previous.startswith("-X"):  # -Xlinker hands it on
            # The compiler may yet read a file that the shell's rules do not.
            with suppress(OSError, ValueError), open(word[1:], errors="surrogateescape") as file:
                arguments = shlex.split(file.read())
        yield from arguments


def _normalised(words: list[str]) -> Iterator[str]:
    """Yield the words, with `-I folder` and its like as one, and long options shortened."""
    rest = iter(words)
    for word in rest:
        if word in ("-Xlinker", "-Xcompiler", "-Xclang"):
            yield from (word, next(rest, ""))
        elif word in _JOINED:
            yield word + next(rest, "")
        else:
            yield _SHORT_FORMS.get(word, word)


def _compiler_command(role: str, words: list[str], settings: Settings) -> list[str]:
    """Return the toolchain's command for a project's call of cc or c++."""
    command = [*settings[role], *settings["first"]]
    inputs = _inputs(words)
    if not inputs:  # such as --version
        return [*command, *words]
    kept = []
    for word in words:
        if not (_is_another_tensorflow(word) or _RUNTIME.fullmatch(word)):
            kept.append(word)
    last = list(settings["last"])
    languages = _languages(role, words)
    if "c++" in languages:
        last += settings["last_in_cxx"]
    # Clang refuses a standard of C++ for a file in C, so add one only in place of another.
    if "c" in languages and not any(re.match(r"--?std=\w+\+\+", word) for word in words):
        last = [word for word in last if not word.startswith("-std=")]
    if any(name.endswith(".ii") for name in inputs) or _has_been_preprocessed(words):
        last = [word for word in last if word.startswith(("-std=", "-f"))]
    if _NO_LINK & set(words):
        return [*command, *kept, *last]
    _log_link_folders(kept)
    return [*command, *_link_arguments(kept, last, "-shared" in words, settings)]


def _link_arguments(
    words: list[str], last: list[str], is_library: bool, settings: Settings
) -> list[str]:
    """Return a link's arguments: the project's, then `last`, the runtime and TensorFlow."""
    arguments = [*settings["link"], *settings["library" if is_library else "program"]]
    tensorflow_libraries = set()
    for word in words:
        if match := _TENSORFLOW.fullmatch(word):
            tensorflow_libraries.add(match[1])
        else:
            arguments.append(word)
    # The C++ runtime goes before TensorFlow, or std:: symbols bind to its accidental exports.
    arguments += [*last, *settings["last_libraries"]]
    if is_library or tensorflow_libraries:
        arguments += settings["framework"]
    if "cc" in tensorflow_libraries:
        arguments.append("-l:libtensorflow_cc.so.2")
    if tensorflow_libraries:
        arguments.append("-Wl,--allow-shlib-undefined")
    return [*arguments, *settings["last_libraries"]]


def _languages(role: str, words: list[str]) -> set[str]:
    """Name the languages that a command compiles, by each source's -x or else its suffix."""
    inputs, languages = set(_inputs(words)), set()
    chosen = "none"
    for word in words:
        if word.startswith("-x"):
            chosen = word[2:]
        elif word not in inputs:
            continue
        elif chosen != "none":
            languages.add("c++" if chosen.startswith(("c++", "cuda")) else chosen)
        elif word.endswith(_CXX):
            languages.add("c++")
        elif word.endswith(".c"):
            languages.add("c++" if role == "c++" else "c")
    return languages


def _has_been_preprocessed(words: list[str]) -> bool:
    """Whether nvcc is handing back a source that it had the compiler preprocess."""
    return _IN_NVCC in os.environ and "-E" not in words


def _is_another_tensorflow(word: str) -> bool:
    """Whether a flag searches a site-packages folder with TensorFlow's headers or library.

    The toolchain names the chosen one, which must not come second to any other.
    """
    match = re.fullmatch(r"(-I|-isystem|-L)(.*/(?:site|dist)-packages/tensorflow\w*(/.*)?)", word)
    if not match:
        return False
    telltale = "libtensorflow_framework*" if match[1] == "-L" else "tensorflow/core/framework/op.h"
    return bool(glob.glob(telltale, root_dir=match[2]))


def _log_link_folders(words: list[str]) -> None:
    """Append to the link log the folders that a link takes its shared libraries from."""
    log = os.environ.get(LINK_LOG)
    if not log:
        return
    folders = [word[2:] for word in words if word.startswith("-L")]
    for word in words:
        if re.match(r"[^-].*\.so[.\d]*$", word):
            folders.append(os.path.dirname(word))
    with open(log, "ab") as file:
        for folder in folders:
            file.write(os.fsencode(os.path.abspath(folder)) + b"\0")


def _for_nvcc(words: list[str]) -> Iterator[str]:
    """Yield a project's arguments for nvcc, less those that the toolchain chooses.

    It chooses the standard, the architectures, the host compiler and CUDA's runtime.
    """
    rest = iter(words)
    for word in rest:
        if setting := _NVCC_SETTING.fullmatch(word):
            if not setting[2]:
                next(rest, "")
        elif split := re.fullmatch(r"(-x|-isystem)=?(cu|c\+\+|c|(?<!-x).+)", word):
            yield from split.groups()
        elif not _is_another_tensorflow(word):
            yield word


def _for_clang(words: list[str], settings: Settings) -> Iterator[str]:
    """Yield nvcc's words as Clang spells them. nvcc cannot read libc++'s headers."""
    if "-x" in words or any(name.endswith(".cu") for name in words):
        yield from settings["clang_cuda"]
    rest = iter(words)
    for word in rest:
        name, _, value = word.lstrip("-").partition("=")
        if word == "-x":
            yield "-xcuda" if next(rest) == "cu" else "-xc++"
        elif name in ("Xcompiler", "compiler-options"):
            yield from re.split("[, ]+", (value or next(rest)).strip("'\" "))
        elif name in _NVCC_AS_CLANG and word.startswith("-"):
            if _NVCC_AS_CLANG[name] and value != "false":
                yield _NVCC_AS_CLANG[name]
        elif name in ("Xptxas", "Xfatbin", "Xcudafe", "diag-suppress") and word.startswith("-"):
            if not value:
                next(rest, None)  # its value goes too
        elif not word.startswith(("--expt-", "-expt-")):
            yield word


def _is_cuda(words: list[str]) -> bool:
    """Whether Bazel's command compiles a source with GPU kernels.

    Some projects pass `-x cuda` for every file of a target. Only kernels need nvcc.
    """
    if "-c" not in words[:-1]:
        return False
    source = words[words.index("-c") + 1]
    if source.endswith((".cu", ".cu.cc")):
        return True
    if "-xcuda" not in words:
        return False
    with open(source, "rb") as file:
        return bool(re.search(rb"__global__|__device__|<<<|EIGEN_USE_GPU", file.read()))


def _is_for_nvcc(word: str) -> bool:
    """Whether an argument from Bazel is only for a CUDA compiler."""
    return word == "-xcuda" or word.startswith(("-nvcc_options", "--cuda-"))


def _from_bazel(words: list[str]) -> Iterator[str]:
    """Yield nvcc's arguments for a compilation that Bazel has asked for.

    Bazel's command is for a C++ compiler. The wrapper that nvcc calls adds the toolchain's.
    """
    yield "-xcu"
    rest = iter(words)
    for word in rest:
        if word in ("-c", "-o", "-MF", "-include"):
            yield from (word, next(rest))
        elif word == "-iquote":
            yield f"-I{next(rest)}"
        elif word.startswith("-nvcc_options="):
            option = word.partition("=")[2]
            if "relaxed-constexpr" not in option:
                yield f"--{option}"
        elif re.fullmatch(r"-([DUI].+|isystem.+|O\d|g|MD)", word):
            if not re.match(r"-D(__(DATE|TIME)|TF_VERSION_SUFFIX)", word):
                yield word
        elif re.fullmatch(r"-(f|m)[\w=-]+", word):
            yield from ("-Xcompiler", word)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
