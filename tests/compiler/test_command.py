"""`usmrt compile`."""

import pytest
from spirv.assembler import VARIED

from usmrt.cli import main

SOURCE = """
__global__ void plain(float* p) { *p = VALUE; }
template <class T> __global__ void scale(T* p) { *p *= 2; }
#ifdef ONLY_NVIDIA
__global__ void lane(unsigned* p) { asm("mov.u32 %0, %%laneid;" : "=r"(*p)); }
#endif
"""


@pytest.fixture
def run(tmp_path, vendor_folder, monkeypatch, capsys):
    monkeypatch.syspath_prepend(vendor_folder("cuda"))
    monkeypatch.setenv("USMRT_HIP_LIBRARY", str(vendor_folder("rocm") / "lib/libamdhip64.so.6"))
    (path := tmp_path / "k.hip").write_text(SOURCE)
    return lambda *arguments: (main(["compile", str(path), *arguments]), *capsys.readouterr())


def test_all_targets_compile(run):
    status, out, _ = run("-D", "VALUE=1", "--target", "cpu", "gfx90a", "sm_90", "--use_fast_math")
    assert status == 0
    assert out.splitlines() == [
        f"{target}: compiled plain; templates need --instance: scale"
        for target in ("cpu", "gfx90a", "sm_90")
    ]


def test_one_failure_fails_the_command_and_the_rest_are_still_tried(run):
    targets = ["--target", "gfx90a", "sm_1", "opencl", "sm_80"]
    status, out, errors = run("-DVALUE=1", "-DONLY_NVIDIA", "--instance", "scale<int>", *targets)
    assert (status, out) == (1, "sm_80: compiled plain, lane, scale<int>\n")
    assert "k.hip uses one vendor's assembly" in errors.splitlines()[0]
    assert "not 'sm_1'" in errors and "not 'opencl'" in errors


def test_spirv_compiles_for_every_platform(run, tmp_path):
    (tmp_path / "k.hip").write_bytes(VARIED)
    targets = ["cpu", "gfx90a", "gfx1100", "sm_90"]
    status, out, _ = run("--target", *targets)
    assert (status, out.splitlines()) == (0, [f"{target}: compiled k" for target in targets])
    (tmp_path / "k.hip").write_bytes(VARIED[:-4])
    status, _, errors = run()
    assert status == 1 and "truncated" in errors


def test_a_missing_file_is_named(capsys):
    assert main(["compile", "absent.hip"]) == 1
    assert "absent.hip" in capsys.readouterr().err
