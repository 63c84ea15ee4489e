"""Commands whose JSON, taken together, has a value under every key."""

import sys

from tests.support.build import MiniTensorFlow, compile_library, install, make_wheel
from tests.support.running import abicheck
from tests.support.snippets import KERNEL, WITHOUT_UNWIND_TABLES, registers


def play(folder):
    """Each scene's finished process, by name. `folder` must be the current one."""
    tf = MiniTensorFlow(folder / "tf", version="2.15.0")
    changed = MiniTensorFlow(folder / "changed", "-DINSERTED", version="2.16.0")
    files = {
        "demo/kernel.so": tf.extension(folder / "a.so", KERNEL + registers("Mine", "Unique")),
        "demo/odd.so": tf.extension(folder / "b.so", registers("Odd"), *WITHOUT_UNWIND_TABLES),
        "demo/broken.so": tf.extension(folder / "c.so", "int gone(); int f() { return gone(); }"),
        "demo/left_out.so": "junk",
    }
    wheel = make_wheel(folder, files, requires=["tensorflow>=2.15,<2.17"]).name
    plain = make_wheel(folder, {"a.so": compile_library(folder / "d.so", "")}, "plain").name
    files.pop("demo/left_out.so")
    readable = make_wheel(folder, files, version="2.0", requires=["tensorflow==2.15.*"]).name
    install(folder / readable, changed.site)
    for name in ("tensorflow", "tensorflow-cpu"):
        make_wheel(folder / "index", tf.files, name, "2.15.0")
        make_wheel(folder / "index", changed.files, name, "2.16.0")
    index = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": "index", "ABICHECK_CACHE_DIR": "cache"}
    quiet = "--exclude=left_out.so", "--ignore=undefined-symbol"
    crash = "import ctypes; ctypes.string_at(0)"
    scenes = {
        "wheel": ["wheel", wheel, "absent.whl", plain, "--tf=changed/env", *quiet],
        "matrix": [
            "wheel",
            wheel,
            "--matrix",
            *quiet,
            "--exclude=absent.so",
            "--external-symbol=gone()",
            "--ignore=member-layout",
            "--ignore=duplicate-op",
        ],
        "env": ["env", "changed/env"],
        "run": ["run", "--", sys.executable, "-c", crash],
        "inspect": ["inspect", readable, "--tf=tf/env"],
        "explain": ["explain", "_ZN3tsl5mutexC1Ev", "--tf=tf/env"],
        "match": ["match", "--offline", "tensorflow-text", "--python=3.11"],
        "no-match": ["match", "--offline", "tensorflow-addons", "--python=3.12"],
    }
    return {
        name: abicheck(command, "--format=json", *rest, env=index)
        for name, (command, *rest) in scenes.items()
    }
