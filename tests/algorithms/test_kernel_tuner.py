"""The real Kernel Tuner on usmrt."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import usmrt

if os.environ.get("CI") != "true":
    pytest.importorskip("kernel_tuner", reason="Kernel Tuner is not installed: run .ci/interop")

import kernel_tuner
from kernel_tuner.backends import hip
from kernel_tuner.kernelbuilder import PythonKernel
from kernel_tuner.observers.register import RegisterObserver

from usmrt.interop.kernel_tuner import as_hip, run_kernel, tune_kernel

N = 1000
X = np.arange(N, dtype=np.float32)
SOURCE = """
__constant__ float weights[4];
template <class T> __global__ void scale(T* out, const T* in, int n) {
    __shared__ T tile[tile_length];
    int i = blockIdx.x * block_size_x + threadIdx.x;
    tile[threadIdx.x] = i < n ? in[i] : 0;
    __syncthreads();
    if (i < n) out[i] = tile[threadIdx.x] * weights[1] + ((volatile T*)tile)[0] * 0;
}"""
TWICE = "__global__ void twice(float* a) { a[blockIdx.x * block_size_x + threadIdx.x] *= 2; }"
WEIGHTS = {"weights": np.array([0, 3], np.float32)}
ONE = {"block_size_x": 64, "tile_length": 64}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Kernel Tuner leaves the source of a failed kernel there


def tune(params, **options):
    arguments = [np.zeros_like(X), X, np.int32(N)]
    options = {"cmem_args": WEIGHTS, "quiet": True, "iterations": 3, **options}
    return tune_kernel("scale<float>", SOURCE, N, arguments, params, **options)


def test_it_times_verifies_and_skips_what_the_device_cannot_run():
    device = usmrt.Device()
    results, environment = tune(
        {"block_size_x": [32, 64], "tile_length": [64, 1 << 18]},
        answer=[3 * X, None, None],
        observers=[RegisterObserver()],
        smem_args={
            "size": lambda p: device.max_shared_memory + 1 if p["block_size_x"] == 32 else 0
        },
        device=device.selector,
    )
    by_shape = {(each["block_size_x"], each["tile_length"]): each for each in results}
    errors = {shape: str(each.get("__error__")) for shape, each in by_shape.items()}
    assert errors == {
        (64, 64): "None",
        (32, 64): "RuntimeFailedConfig",
        (32, 1 << 18): "CompilationFailedConfig",
        (64, 1 << 18): "CompilationFailedConfig",
    }
    best = by_shape[64, 64]
    assert len(best["times"]) == 3
    assert best["time"] == pytest.approx(np.mean(best["times"]))
    assert best["time"] > 0
    assert best["num_regs"] > 0 or device.platform == "cpu"
    assert environment["device_name"] == device.name
    assert environment["best_config"]["time"] == best["time"]


def test_a_wrong_answer_fails_its_verification():
    with pytest.raises(RuntimeError, match="verification failed"):
        tune({name: [value] for name, value in ONE.items()}, answer=[2 * X, None, None])


def test_a_fortran_ordered_array_keeps_its_layout():
    source = "__global__ void number(int* out) { out[threadIdx.x] += threadIdx.x; }"
    start = np.asfortranarray(np.arange(0, 60, 10, np.int32).reshape(2, 3))
    [found] = run_kernel("number", source, 6, [start], {"block_size_x": 6}, lang="CUDA", quiet=True)
    assert found.tolist() == [[0, 12, 24], [31, 43, 55]]


@pytest.mark.parametrize(
    "view",
    [lambda m: m[None], lambda m: m[:, None], lambda m: m[::-1], lambda m: m.repeat(2, 1)[:, ::2]],
)
def test_a_view_arrives_and_returns_in_its_own_order(view):
    source = "__global__ void number(int* out) { out[threadIdx.x] += threadIdx.x; }"
    start = view(np.arange(0, 60, 10, np.int32).reshape(2, 3))
    [found] = run_kernel(
        "number", source, 6, [start], {"block_size_x": 6}, device=np.int64(0), quiet=True
    )
    assert found.tolist() == (start + np.arange(6).reshape(start.shape)).tolist()


def test_constant_memory_takes_only_the_numbers_that_it_is_made_of():
    source = """__constant__ float2 pair; __constant__ char letter;
    __global__ void get(float* out) { *out = pair.y + letter; }"""

    def run(pair):
        constants = {"pair": pair, "letter": np.uint8(5)}
        return run_kernel(
            "get", source, 1, [X[:1]], {"block_size_x": 1}, cmem_args=constants, quiet=True
        )[0]

    for pair in (X[1:3], X[1:3].view(np.complex64), X[1:3].view(np.uint8)):
        assert run(pair) == 7
    with pytest.raises(usmrt.ArgumentError, match="gives it 1 of float64"):
        run(np.ones(1))


def test_a_mistake_is_not_skipped_as_a_configuration():
    with pytest.raises(usmrt.ArgumentError, match=r"broadcast array, with strides \(0, 4\)"):
        tune_kernel("twice", TWICE, 100, [np.broadcast_to(X, (2, N))], {"block_size_x": [100]})
    with pytest.raises(usmrt.LaunchError, match="grid"):
        tune_kernel("twice", TWICE, 0, [X], {"block_size_x": [100]}, quiet=True)


def test_as_hip_serves_the_rest_of_kernel_tuner_and_then_steps_aside():
    original, arguments = hip.HipFunctions, [np.zeros_like(X), X, np.int32(N)]
    with as_hip():
        kernel = PythonKernel("twice", TWICE, N, [X], params={"block_size_x": 100}, lang="HIP")
        found = kernel_tuner.run_kernel(
            "scale<float>", SOURCE, N, arguments, ONE, cmem_args=WEIGHTS, lang="HIP", quiet=True
        )
    assert hip.HipFunctions is original
    assert (found[0] == 3 * X).all()
    assert (kernel(X + 1)[0] == 2 * X + 2).all()
    assert (kernel(X.reshape(10, -1))[0] == 2 * X.reshape(10, -1)).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lang": "OpenCL"}, usmrt.ArgumentError, "not lang='OpenCL'"),
        ({"parallel": 2}, usmrt.ArgumentError, "parallel tuning"),
        ({"device": "abacus"}, usmrt.DeviceError, "no device matches 'abacus'"),
        ({"device": 99}, usmrt.DeviceError, ":99"),
        ({"texmem_args": {"image": X}}, usmrt.ArgumentError, "texmem_args"),
        ({"smem_args": {"size": 16.0}}, usmrt.ArgumentError, "count of bytes, not 16.0"),
        ({"cmem_args": {"weights": np.zeros(2)}}, usmrt.ArgumentError, "gives it 2 of float64"),
        ({"cmem_args": {"weights": X}}, usmrt.ArgumentError, "holds 4 of float32"),
    ],
)
def test_refusal(options, error, message):
    with pytest.raises(error, match=message):
        tune({name: [value] for name, value in ONE.items()}, **options)


@pytest.mark.filterwarnings("ignore:Argument at position 0")
def test_another_library_s_array_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(usmrt.ArgumentError, match=r"NumPy arrays, not a torch\.Tensor"):
        run_kernel("twice", TWICE, 64, [torch.zeros(64)], {"block_size_x": 64}, quiet=True)


def test_the_example_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()
    [code] = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    exec(code, names := {})
    assert len(names["results"]) == 2
