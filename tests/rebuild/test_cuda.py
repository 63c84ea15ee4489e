"""CUDA sources, which need no GPU to build or load, and what `--into` refuses to lose."""

import pytest

from tests.support import downloads
from tests.support.build import make_wheel
from tests.support.cuda import SMALL_KERNEL, gpu_code
from tests.support.rebuilding import TENSORFLOW, rebuild, scale_op, tree
from tests.support.running import exercise

pytestmark = pytest.mark.slow

KERNEL = """
#if GOOGLE_CUDA
#define EIGEN_USE_GPU
#include "tensorflow/core/util/gpu_kernel_helper.h"

__global__ void Double(int count, float* values) {
  for (int i : tensorflow::GpuGridRangeX(count)) values[i] *= 2;
}
void Launch(float* values) { Double<<<1, 32>>>(32, values); }
#endif
"""
BUILD = f"""
load("@local_config_cuda//cuda:build_defs.bzl", "if_cuda", "if_cuda_is_configured")

cc_library(
    name = "gpu",
    srcs = ["kernel.cu.cc"],
    copts = if_cuda(["-DGOOGLE_CUDA=1", "-x cuda", "-nvcc_options=relaxed-constexpr", "-nvcc_options=ftz=true"]),
    deps = ["@local_config_cuda//cuda:cuda_headers", "@local_config_cuda//cuda:cudart_static", {TENSORFLOW}],
    alwayslink = 1,
)

cc_binary(name = "_scale.so", srcs = ["op.cc"], linkshared = 1, deps = if_cuda_is_configured([":gpu"]) + [{TENSORFLOW}])
"""


@pytest.fixture(scope="module")
def python():
    return downloads.tensorflow_2_19()


@pytest.mark.weekly
def test_if_cuda_targets_and_the_kernels_of_a_wheel(python, tmp_path):
    files = {"WORKSPACE": "", "BUILD": BUILD, "op.cc": scale_op(), "kernel.cu.cc": KERNEL}
    tree(tmp_path / "w", files)
    rebuild(python, "--workspace=w", "--cuda-arch=compute_86", "--output=gpu", "--strict", status=0)
    library = tmp_path / "gpu/_scale.so"
    assert gpu_code(library) == {"sm_86.cubin", "sm_86.ptx"}
    assert exercise(python, library) == ["works"]

    into = "--workspace=w", "--into", make_wheel(tmp_path, {"demo/_scale.so": library})
    without_kernels = "--command", "g++ -shared op.cc -o _scale.so"
    refused = rebuild(python, *into, *without_kernels, status=2)
    assert "demo/_scale.so would lose its GPU kernels. Build with --cuda" in refused.stderr
    assert not (tmp_path / "abicheck-out").exists()

    empty = "--command", "echo 'int f;' | g++ -shared -xc++ - -o _scale.so"
    assert "would lose the op Scale" in rebuild(python, *into, *empty, status=2).stderr
    allowed = rebuild(python, *into, *empty, "--allow-loss", status=0)
    assert "demo/_scale.so has lost its GPU kernels" in allowed.stdout


@pytest.mark.weekly
def test_a_loose_kernel_is_built_for_tensorflows_architectures(python, tmp_path):
    tree(tmp_path, {"kernel.cu": SMALL_KERNEL})
    rebuild(python, "kernel.cu", "--strict", status=0)
    own = {f"sm_{number}.cubin" for number in (60, 70, 80, 89, 90)}
    assert gpu_code(tmp_path / "abicheck-out/kernel.so") == {*own, "sm_90.ptx"}


def test_a_script_that_calls_nvcc_by_its_path(python, tmp_path):
    files = {
        "compile.sh": "/usr/local/cuda-8.0/bin/nvcc kernel.cu -o kernel.o -c -arch=sm_30 -x cu -Xcompiler -fPIC\n"
        "g++ -std=c++11 op.cc kernel.o -o op.so -shared -I /usr/local/cuda-8.0/include "
        "-lcudart -L /usr/local/cuda-8.0/lib64/",
        "kernel.cu": SMALL_KERNEL,
        "op.cc": scale_op(before="#include <cuda_runtime.h>"),
    }
    options = "--command", "sh compile.sh", "--cuda-arch=8.0", "--strict"
    rebuild(python, *options, cwd=tree(tmp_path, files), status=0)
    assert gpu_code(tmp_path / "abicheck-out/op.so") == {"sm_80.cubin"}
    assert exercise(python, tmp_path / "abicheck-out/op.so") == ["works"]


def test_no_nvcc_suits_an_old_tensorflow(tmp_path):
    tree(tmp_path, {"kernel.cu": SMALL_KERNEL})
    done = rebuild(downloads.tensorflow_2_2(), "kernel.cu", status=2)
    assert "needs an nvcc before 12" in done.stderr
