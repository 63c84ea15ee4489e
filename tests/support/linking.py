"""Libraries that need one another, and predictions beside the real loader's answer."""

from abicheck import check_library
from tests.support.build import compile_library

HELPER = "int helper() { return 1; }"


CALLS_HELPER = "int helper(); int use() { return helper(); }"


def predict(tf, library):
    result = check_library(library, tf.prefix)
    assert result.libraries[0].loads == tf.really_loads(library)
    return result


def helper(path, code=HELPER, *flags):
    return compile_library(path, code, f"-Wl,-soname,{path.name}", *flags)


def versioned(folder, version):
    script = folder / f"{version}.map"
    script.write_text(f"{version} {{ global: *; }};")
    return f"-Wl,--version-script={script}"
