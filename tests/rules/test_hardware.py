"""GPU code against NVIDIA's own tool, and instruction sets against qemu."""

import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from abicheck import check_library, check_wheel
from abicheck.binary.formats import read_binary
from abicheck.binary.model import Linkage
from abicheck.compilers.conda import Conda
from abicheck.errors import Unreadable
from abicheck.inputs.files import open_path
from abicheck.isa.cuda import GpuCode, GpuTarget, read_gpu_code
from abicheck.isa.features import SVE, Features
from abicheck.library.info import LibraryInfo
from abicheck.rebuild.toolchain.cuda import Cuda
from tests.support import downloads
from tests.support.build import MiniTensorFlow, compile_library, make_wheel
from tests.support.cuda import SMALL_KERNEL, gpu_code
from tests.support.fuzzing import fuzz
from tests.support.rebuilding import tree
from tests.support.running import abicheck, finding, report, rules

BUILD_INFO = "{'is_cuda_build': True, 'cuda_version': '%s', 'cuda_compute_capabilities': ['sm_60', 'sm_70', 'sm_80', 'sm_89', 'compute_90']}"


def with_cuda(folder, version="12.5.1"):
    tf = MiniTensorFlow(folder)
    (tf.package / "python/platform").mkdir()
    (tf.package / "python/platform/build_info.py").write_text(BUILD_INFO % version)
    return tf


@pytest.fixture(scope="module")
def gpu_tf(tmp_path_factory):
    return with_cuda(tmp_path_factory.mktemp("gpu"))


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder, libraries = tmp_path_factory.mktemp("kernels"), {}
    (folder / "a.cu").write_text(SMALL_KERNEL)
    for architectures in ("sm_80", "compute_70", "compute_90", "compute_90a"):
        cuda = Cuda(12, 5, (architectures,))
        Conda().provide(*cuda.specs)
        libraries[architectures] = folder / f"{architectures}.so"
        command = [
            cuda.nvcc,
            "-shared",
            "-Xcompiler=-fPIC",
            "-allow-unsupported-compiler",
            *cuda.flags,
            f"-L{cuda.home}/lib",
        ]
        subprocess.run([*command, folder / "a.cu", "-o", libraries[architectures]], check=True)
    return libraries


@pytest.mark.slow
@pytest.mark.parametrize(
    ("built", "lacking"),
    [
        ("sm_80", "7.0, 7.5, 9.0, 10.0, 12.0"),
        ("compute_90", "7.0, 7.5, 8.0, 8.6, 8.9"),
        ("compute_90a", "7.0, 7.5, 8.0, 8.6, 8.9, 10.0, 12.0"),
        ("compute_70", ""),
    ],
)
def test_gpu_architectures_count_ptx_and_a_major(kernels, gpu_tf, mini, built, lacking):
    code = read_gpu_code(read_binary(kernels[built]))
    ours = {f"sm_{n}.cubin" for n in code.machine_code} | {f"sm_{n}.ptx" for n in code.ptx}
    assert ours == gpu_code(kernels[built])
    result = check_library(kernels[built], gpu_tf.prefix)
    assert [
        f.message.partition(": ")[2]
        for _, f in result.all_findings()
        if f.rule == "gpu-architecture"
    ] == [lacking] * bool(lacking)
    assert result.verdict == "compatible"
    assert "gpu-architecture" not in rules(check_library(kernels[built], mini.prefix), "warning")


@pytest.mark.slow
def test_every_source_file_must_serve_a_gpu(gpu_tf, tmp_path):
    for name, architecture in (("a", "compute_75"), ("b", "sm_80")):
        (tmp_path / f"{name}.cu").write_text(f"__global__ void {name}(int* x) {{ *x = 1; }}")
        cuda = Cuda(12, 5, (architecture,))
        command = [cuda.nvcc, "-c", "-Xcompiler=-fPIC", "-allow-unsupported-compiler", *cuda.flags]
        Conda().provide(*cuda.specs)
        subprocess.run([*command, f"{name}.cu"], check=True)
    library = compile_library(tmp_path / "a.so", "", "a.o", "b.o")
    message = finding(check_library(library, gpu_tf.prefix), "gpu-architecture").message
    assert message.endswith(": 7.0, 7.5, 9.0, 10.0, 12.0")


@pytest.mark.slow
def test_cuda_facts_come_from_the_header_or_the_checks_are_skipped(kernels, tmp_path):
    tf = with_cuda(tmp_path)
    (tf.package / "python/platform/build_info.py").write_text("[('is_cuda_build', True)]")
    (library,) = check_library(kernels["compute_90"], tf.prefix).libraries
    assert {each.check for each in library.skipped} == {"gpu-architecture", "cuda-version"}
    config = '#define TF_CUDA_VERSION "13.1.1"\n#define TF_CUDA_COMPUTE_CAPABILITIES 80, 90\n'
    tree(tf.package, {"include/third_party/gpus/cuda/cuda_config.h": config})
    result = check_library(kernels["compute_90"], tf.prefix)
    assert finding(result, "gpu-architecture").message.endswith(": 8.0, 8.6, 8.9")
    assert finding(result, "cuda-version").message.endswith("with CUDA 13")
    assert not result.libraries[0].skipped


def test_code_for_a_family_stays_in_it():
    code = GpuCode(ptx=frozenset([GpuTarget(100, "f")]))
    assert [gpu for gpu in (90, 100, 103, 120) if code.runs_on(gpu)] == [100, 103]


@pytest.mark.slow
def test_another_cuda_major(kernels, gpu_tf, tmp_path):
    older = with_cuda(tmp_path, "11.8")
    assert (
        "CUDA 12, but this TensorFlow with CUDA 11"
        in finding(check_library(kernels["compute_70"], older.prefix), "cuda-version").message
    )
    assert "cuda-version" not in rules(
        check_library(kernels["compute_70"], gpu_tf.prefix), "warning"
    )
    text = abicheck("inspect", kernels["compute_70"], "--tf", older.prefix).stdout
    assert re.search(r"PTX +compute_70 +compute_90\n +CUDA +12 +11", text)


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "is_warned"), [("6.1", True), ("9.0", False)])
def test_env_asks_for_this_machines_gpu(kernels, tmp_path, gpu, is_warned):
    tf = with_cuda(tmp_path)
    (tf.site / "tensorflow-plugins").mkdir()
    (tf.site / "tensorflow-plugins/a.so").write_bytes(kernels["compute_70"].read_bytes())
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {gpu}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    text = abicheck("env", tf.prefix, env={"PATH": tmp_path}).stdout
    assert (f"this machine's GPU, of compute capability {gpu}" in text) == is_warned


@pytest.mark.slow
def test_damaged_gpu_code(kernels):
    binary = read_binary(kernels["compute_70"])
    containers = bytes(binary.gpu_containers)

    def check(data):
        damaged = SimpleNamespace(
            gpu_containers=memoryview(data), symbols=binary.symbols, linkage=Linkage()
        )
        assert len(read_gpu_code(damaged).machine_code) <= len(containers) // 32

    fuzz(check, [containers, containers[:128]], 300, Unreadable)


LOOP = """
extern "C" %s float sum(float* x, int* n, int count) {
  for (int i = 0; i < count; i++) { x[i] = x[i] * x[i] + 1; n[i] += i; }
  return x[0];
}
float x[64]; int n[64]; volatile int count = 64;
extern "C" int work() { return sum(x, n, count); }
"""
CLONES = '__attribute__((target_clones("avx512f", "avx2", "default")))'
CALL = "import ctypes, sys; [ctypes.CDLL(p) for p in sys.argv[2:]]; ctypes.CDLL(sys.argv[1]).work()"


def emulated(library):
    """On the oldest processor that TensorFlow runs on."""
    return ["qemu-x86_64", "-cpu", "SandyBridge", sys.executable, "-c", CALL, library]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attribute", "flag", "named"),
    [
        ("", "-mavx", ""),
        ("", "-mavx2", "AVX2"),
        ("", "-mfma", "FMA"),
        ("", "-march=skylake-avx512 -mprefer-vector-width=512", "AVX-512"),
        (CLONES, "-mavx", ""),
    ],
)
def test_the_warning_agrees_with_an_older_processor(mini, tmp_path, attribute, flag, named):
    library = compile_library(tmp_path / "a.so", LOOP % attribute, "-O3", *flag.split())
    status = subprocess.run(emulated(library), capture_output=True).returncode
    assert status == (-signal.SIGILL if named else 0)
    found = [
        f for _, f in check_library(library, mini.wheel).all_findings() if f.rule == "cpu-features"
    ]
    assert [(f.severity, named in f.message) for f in found] == [("warning", True)] * bool(named)


def test_one_of_several_builds_is_chosen_by_its_package(mini, tmp_path):
    files = {
        f"demo/ops_{name}.so": compile_library(
            tmp_path / f"{name}.so", LOOP % "", "-O3", f"-m{name}"
        )
        for name in ("avx", "avx2")
    }
    assert "cpu-features" not in rules(
        check_wheel(make_wheel(tmp_path, files), mini.wheel), "warning"
    )


@pytest.mark.slow
@pytest.mark.parametrize(("march", "used"), [("armv8-a", []), ("armv8-a+sve", [SVE])])
def test_sve(tmp_path, march, used):
    compiler = (
        *downloads.clang()[:2],
        "--target=aarch64-linux-gnu",
        "-nostdlib",
        downloads.lld_flag(),
    )
    code = LOOP % "" + 'extern "C" void _start() { work(); asm("mov x0, 0; mov x8, 93; svc 0"); }'
    library = compile_library(
        tmp_path / "a.so",
        code,
        "-O3",
        f"-march={march}",
        "-Wl,-Bsymbolic",
        "-fvisibility=hidden",
        "-Wl,-e,_start",
        compiler=compiler,
    )
    status = subprocess.run(
        ["qemu-aarch64", "-cpu", "cortex-a72", library], capture_output=True
    ).returncode
    assert status == (-signal.SIGILL if used else 0)
    assert Features(read_binary(library)).used == used


def test_run_explains_an_illegal_instruction(mini, tmp_path):
    """Every processor refuses AMX, until the kernel has been asked for it."""
    code = 'extern "C" int work() { asm("tilezero %tmm0"); return tensorflow::Version(); }'
    library = mini.extension(tmp_path / "a.so", code)
    module = mini.package / "python/_pywrap_tensorflow_internal.so"
    document = report("run", "--", sys.executable, "-c", CALL, library, module)
    assert (document["run"]["event"], document["run"]["conclusion"]) == ("SIGILL", "processor")
    assert "uses AMX" in str(document["results"])


@pytest.mark.slow
def test_a_published_wheel_that_dispatches_is_quiet(gpu_tf):
    result = check_wheel(downloads.wheel("tensorflow-io==0.36.0"), gpu_tf.prefix)
    assert not {"cpu-features", "gpu-architecture", "cuda-version"} & rules(result, "warning")


@pytest.mark.parametrize(
    ("instruction", "name"),
    [
        ("vfmadd231ss %xmm0,%xmm1,%xmm2", "FMA"),
        ("vfmsubadd132pd (%rax),%ymm1,%ymm2", "FMA"),
        ("vfmaddps %ymm0,%ymm1,%ymm2,%ymm3", "FMA4"),
        ("vpxor %ymm0,%ymm1,%ymm2", "AVX2"),
        ("shlx %rax,%rbx,%rcx", "BMI2"),
        ("andn %rax,%rbx,%rcx", "BMI1"),
        ("vcvtph2ps %xmm0,%ymm1", "F16C"),
        ("vdpbf16ps %zmm0,%zmm1,%zmm2", "AVX-512"),
        ("tilezero %tmm0", "AMX"),
    ],
)
def test_each_instruction_set_is_named(tmp_path, instruction, name):
    library = compile_library(tmp_path / "a.so", f'void f() {{ asm("{instruction}"); }}')
    (binary,) = open_path(library).libraries
    assert [feature.name for feature in Features(LibraryInfo(binary).binary).used] == [name]
