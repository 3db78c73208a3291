"""What is found on a user's machine, and what they are told when it is not enough."""

from __future__ import annotations

import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import usmrt
from usmrt import cli, device
from usmrt.adapters.hip.platforms import hardware, nvidia
from usmrt.adapters.hip.platforms.amd import locations
from usmrt.adapters.hip.platforms.nvidia import compilers
from usmrt.adapters.hip.platforms.nvidia.toolchain import Nvrtc
from usmrt.errors import CompileError
from usmrt.signature import Unit

EXAMPLE = Path(__file__).parents[2] / "examples" / "wordcount.hip"
WHEELS = {12: "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", 13: "nvidia/cu13/lib/libnvrtc.so.13"}


def create(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


# ROCm


@pytest.fixture
def first_choice(tmp_path):
    """Lays out files as in site-packages, and gives the runtime that a new process would take."""

    def choose(*files, before=""):
        for name in (*files, "opt/lib/libamdhip64.so", "torch/__init__.py"):
            if not (tmp_path / name).exists():
                create(tmp_path / name)
        script = f"""if True:
            import sys
            {before}
            from {locations.__name__} import find_runtime
            print(find_runtime(), "torch" in sys.modules)"""
        environment = {"PYTHONPATH": str(tmp_path), "ROCM_PATH": str(tmp_path / "opt")}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        path, has_imported_torch = output.split()
        assert has_imported_torch == "False"
        return str(Path(path).relative_to(tmp_path))

    return choose


IN_TORCH, FROM_PIP = "torch/lib/libamdhip64.so", "_rocm_sdk_core/lib/libamdhip64.so.7"


@pytest.mark.parametrize(
    ("files", "expected"),
    [((), "opt/lib/libamdhip64.so"), ((FROM_PIP,), FROM_PIP), ((FROM_PIP, IN_TORCH), IN_TORCH)],
)
def test_rocm_in_a_python_package_is_preferred(first_choice, files, expected):
    assert first_choice(*files) == expected


def test_a_runtime_that_is_loaded_already_is_preferred_to_all(first_choice, tmp_path):
    loaded = create(tmp_path / "elsewhere" / "libamdhip64-1a2b3c.so.6")
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", loaded], check=True)
    chosen = first_choice(IN_TORCH, before=f"import ctypes; ctypes.CDLL({str(loaded)!r})")
    assert chosen == "elsewhere/libamdhip64-1a2b3c.so.6"


# NVRTC


@pytest.fixture
def only_here(tmp_path, monkeypatch):
    """No NVRTC is installed, but for what a test puts in this folder."""

    def not_found(name):
        raise RuntimeError(f"no {name} here")

    monkeypatch.setattr("cuda.pathfinder.load_nvidia_dynamic_lib", not_found)
    kept = [folder for folder in sys.path if not Path(folder, "nvidia").exists()]
    monkeypatch.setattr(sys, "path", [str(tmp_path), *kept])
    monkeypatch.setattr(compilers, "_SYSTEM", str(tmp_path / "usr"))
    for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("card", "driver", "expected"),
    [(90, 12, 12), (90, 13, 13), (90, 14, 13), (75, 13, 13), (70, 13, 12), (61, None, 12)],
)
def test_nvrtc_is_chosen_to_suit_the_card_and_the_driver(only_here, card, driver, expected):
    for path in WHEELS.values():
        create(only_here / path)
    assert compilers.choose(card, driver).path == str(only_here / WHEELS[expected])


def test_a_toolkit_serves_where_the_wheel_does_not_suit(only_here):
    create(only_here / WHEELS[13])
    toolkit = create(only_here / "usr/local/cuda-12.4/lib64/libnvrtc.so.12")
    create(toolkit.with_name("libnvrtc-builtins.so.12.4"))
    assert Nvrtc(70, 13).description == f"NVRTC 12.4 ({toolkit})"


@pytest.mark.parametrize(
    ("installed", "card", "driver", "advice"),
    [
        ((), 90, 13, "none is installed. Run: pip install nvidia-cuda-nvrtc nvidia"),
        ((13,), 90, 12, "too new for a driver of CUDA 12. Run: pip install nvidia-cuda-nvrtc-cu12"),
        ((13,), 70, 13, "nothing below sm_75. Run: pip install nvidia-cuda-nvrtc-cu12"),
        ((12,), 35, 12, "sm_35 is too old"),
    ],
)
def test_a_missing_nvrtc_says_what_to_install(only_here, installed, card, driver, advice):
    for version in installed:
        create(only_here / WHEELS[version])
    with pytest.raises(CompileError, match=re.escape(advice)):
        compilers.choose(card, driver)


def test_the_real_nvrtc_12_compiles_for_a_card_that_13_has_dropped(vendor, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(vendor("cuda")), str(vendor("cuda12")), *sys.path])
    toolchain = Nvrtc(70, 13)
    assert toolchain.description.startswith("NVRTC 12.9")
    assert toolchain.compile(Unit(EXAMPLE.read_text(), EXAMPLE.name)).code.startswith(b"\x7fELF")


@pytest.mark.parametrize(("card", "start"), [(120, b"\x7fELF"), (150, b"//")])
def test_a_card_that_is_newer_than_the_compiler_gets_ptx(vendor, card, start):
    toolchain = Nvrtc(card, 13, str(vendor("cuda") / "lib" / "libnvrtc.so.13"))
    architecture = toolchain.macros["__CUDA_ARCH__"]
    text = f"static_assert(__CUDA_ARCH__ == {architecture}); __global__ void k() {{}}"
    code = toolchain.compile(Unit(text, "k.hip")).code
    assert code.startswith(start)
    assert (b".target sm_121" in code) == ("as PTX" in toolchain.description) == (card == 150)


def test_the_list_of_devices_says_what_to_install(only_here, monkeypatch, capsys):
    cpu = usmrt.Device("cpu")
    monkeypatch.setattr(device.adapter_of(cpu), "toolchain", lambda *_: Nvrtc(90, 12))
    assert cli.main(["devices"]) == 0
    assert re.search(
        r"compiler: none\. .*pip install nvidia-cuda-nvrtc-cu12", capsys.readouterr()[0]
    )


# A GPU that cannot be used


@pytest.fixture
def default_devices(tmp_path, monkeypatch):
    """Asks for the default device twice, on a machine with those PCI devices and no runtime."""
    monkeypatch.setattr(hardware, "_ROOT", tmp_path)
    monkeypatch.setattr(device, "_loaded", {"cpu": device.load_platform("cpu")})
    monkeypatch.setattr(device, "_warned_of", set())
    monkeypatch.setattr(nvidia, "_DRIVERS", (str(tmp_path / "absent"),))
    monkeypatch.setenv("USMRT_HIP_LIBRARY", str(tmp_path / "absent"))
    monkeypatch.delenv("USMRT_DEVICE", raising=False)
    for name in ("CUDA", "HIP", "ROCR", "NVIDIA"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)

    def ask(vendor, kind):
        create(tmp_path / "sys/bus/pci/devices/0000:03:00.0/vendor", vendor + "\n")
        create(tmp_path / "sys/bus/pci/devices/0000:03:00.0/class", kind + "\n")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert usmrt.Device().platform == usmrt.Device().platform == "cpu"
        return caught

    return ask


@pytest.mark.parametrize(
    ("vendor", "kind", "reason"),
    [
        ("0x1002", "0x038000", r"amd: AMD's HIP runtime .* not found.*dev/kfd is missing"),
        ("0x1002", "0x120000", r"amd: AMD's HIP runtime"),
        ("0x10de", "0x030200", r"nvidia: NVIDIA's driver .* not found"),
    ],
)
def test_an_unusable_gpu_is_reported_once(default_devices, vendor, kind, reason):
    (warning,) = default_devices(vendor, kind)
    assert warning.category is usmrt.UnusableGpuWarning and warning.filename == __file__
    assert re.search(reason, str(warning.message))


@pytest.mark.parametrize(
    ("vendor", "kind", "variable", "value"),
    [
        ("0x8086", "0x030000", "UNRELATED", ""),
        ("0x1002", "0x040300", "UNRELATED", ""),
        ("0x10de", "0x030200", "CUDA_VISIBLE_DEVICES", ""),
        ("0x1002", "0x038000", "HIP_VISIBLE_DEVICES", "-1"),
        ("0x1002", "0x038000", "USMRT_DEVICE", "cpu"),
    ],
    ids=["another vendor", "sound", "hidden from CUDA", "hidden from HIP", "the CPU is asked for"],
)
def test_nothing_else_is_reported(default_devices, monkeypatch, vendor, kind, variable, value):
    monkeypatch.setenv(variable, value)
    assert default_devices(vendor, kind) == []


@pytest.mark.parametrize(
    ("vendor", "lists", "count"),
    [
        ("0x10de", {"CUDA": "NoDevFiles"}, 0),
        ("0x10de", {"NVIDIA": "void"}, 0),
        ("0x10de", {"NVIDIA": "all", "CUDA": "GPU-8932f937,-1"}, 1),
        ("0x1002", {"HIP": "-1,0"}, 0),
        ("0x1002", {"ROCR": "0", "CUDA": "none"}, 0),
        ("0x1002", {"HIP": "0", "CUDA": ""}, 1),
    ],
)
def test_a_gpu_is_hidden_as_its_runtime_sees_it(default_devices, monkeypatch, vendor, lists, count):
    for name, value in lists.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    assert len(default_devices(vendor, "0x030000")) == count
