import os

import pytest

from benchmarks.index import serving
from tests.support.build import MiniTensorFlow, compile_library, make_wheel
from tests.support.projects import PLATFORM


@pytest.fixture(scope="package")
def wheels(tmp_path_factory, good, broken):
    """TensorFlow, ops 1.0 that works on it and 2.0 that does not, and packages that are no ops."""
    folder = tmp_path_factory.mktemp("wheels")
    files = MiniTensorFlow(folder / "mini").files
    make_wheel(folder, files, "tensorflow", "2.99.0", platform=PLATFORM)
    for version, library in (("1.0", good), ("2.0", broken)):
        make_wheel(folder, {"ops/_ops.so": library}, "ops", version, ["tensorflow"], PLATFORM)
    make_wheel(folder, {"silent/a.so": broken}, "silent", platform=PLATFORM)
    plain = compile_library(folder / "plain.so", "int f() { return 1; }")
    files = {"big/data": os.urandom(8 << 20), "big/plain.so": plain}
    make_wheel(folder, files, "big", platform=PLATFORM)
    make_wheel(folder, {"pure.py": ""}, "pure", platform="any")
    make_wheel(
        folder, {}, "meta", requires=["tensorflow", "silent; extra == 'more'"], platform="any"
    )
    make_wheel(folder, {"two/_ops.so": broken, "two/plain.so": plain}, "two", platform=PLATFORM)
    return sorted(folder.glob("*.whl"))


@pytest.fixture
def index(wheels):
    with serving(wheels) as served:
        yield served
