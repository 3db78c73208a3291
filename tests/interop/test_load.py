"""Real output of nvcc and hiprtc, with no GPU.

The stand-in checks what it is asked to load, and runs the same source built for the CPU. So all
of `Queue.load` is tested here except the vendor's driver.
"""

import dataclasses
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import usmrt
from usmrt import compiler
from usmrt.adapters.hip.adapter import HipAdapter
from usmrt.adapters.hip.platforms.amd.toolchain import Hiprtc
from usmrt.kernels import binaries
from usmrt.kernels.binaries.amd import choose_from_bundle
from usmrt.kernels.binaries.mangling import demangle

SOURCE = Path(__file__).with_name("prebuilt.cu")
TEMPLATE = "ops::shift<double>"
AXPY = 'extern "C" __global__ void axpy(float a, const float* x, float* y, size_t n);'
FORMATS = {
    "cubin": ("-cubin", "-arch=sm_90"),
    "fatbin": ("-fatbin", "-arch=sm_90"),
    "fatbin of PTX": ("-fatbin", "-arch=sm_80"),
    "PTX": ("-ptx", "-arch=sm_80", "-lineinfo"),
}


class Impostor(HipAdapter):
    def __init__(self, architecture):
        cpu = usmrt.Device("cpu")._adapter
        super().__init__(cpu._platform)
        self._devices = (dataclasses.replace(self._devices[0], architecture=architecture),)
        source = compiler.Source.load(SOURCE)
        self.program = compiler.build(source, cpu.toolchain(0, False)).image
        self.instance = compiler.instantiate(source, cpu.toolchain(0, False), TEMPLATE).image
        self.loaded = []

    def load_module(self, device, code):
        self.loaded.append(code)
        return super().load_module(device, self.program.code)

    def function(self, device, module, symbol):
        assert symbol.encode() in self.loaded[-1]
        if (name := demangle(symbol).name) == TEMPLATE:
            module = super().load_module(device, self.instance.code)
        return super().function(
            device, module, {**self.program.symbols, **self.instance.symbols}[name]
        )

    def variable(self, device, module, symbol):
        return super().variable(device, module, self.program.symbols[symbol])


def queue_on(architecture):
    return usmrt.Queue(context=usmrt.Context(Impostor(architecture), check=False))


def bundle(objects):
    """As clang-offload-bundler lays them out."""
    names = [name.encode() for name in objects]
    offset = 32 + sum(24 + len(name) for name in names)
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names))
    for name, code in zip(names, objects.values(), strict=True):
        header += struct.pack("<QQQ", offset, len(code), len(name)) + name
        offset += len(code)
    return header + b"".join(objects.values())


@pytest.fixture(scope="module")
def amd_code(hiprtc_library):
    toolchain = Hiprtc("gfx90a:xnack-", hiprtc_library)
    return compiler.build(compiler.Source.load(SOURCE), toolchain).image.code


@pytest.fixture(params=[*FORMATS, "AMD", "AMD bundle"])
def built(request):
    """A code object, and an architecture that runs it."""
    if request.param in FORMATS:
        return request.getfixturevalue("nvcc")(*FORMATS[request.param]).read_bytes(), "sm_90"
    code = request.getfixturevalue("amd_code")
    if request.param == "AMD bundle":
        triple = "hipv4-amdgcn-amd-amdhsa--"
        others = {"host-x86_64-unknown-linux--": b"", f"{triple}gfx90a:xnack+": b"not this one"}
        code = bundle({**others, f"{triple}gfx90a:xnack-": code})
    return code, "gfx90a:sramecc+:xnack-"


@pytest.fixture
def cubin(nvcc):
    return nvcc(*FORMATS["cubin"])


def test_a_binary_runs_with_its_source_as_declarations(built):
    code, architecture = built
    q = queue_on(architecture)
    program = q.load(code, SOURCE)
    assert set(program.kernels) == {"axpy", "weigh", "first_lane", TEMPLATE}
    x, y = q.asarray(np.arange(4, dtype=np.float32)), q.zeros(4, np.float32)
    q.parallel_for(program["axpy"], 4, 2, x, y, 4)
    program.variable("weights")[...] = [1, -1]
    q.parallel_for(program["weigh"], 4, y, 4)
    assert y.numpy().tolist() == [0, -2, 4, -6]
    values, calls = q.zeros(4), q.zeros(1, np.int32)
    q.launch(program[TEMPLATE], 1, 4, values, 3, program.struct("Shift")(1.5, 4, calls))
    assert (values.numpy().tolist(), calls[0]) == ([6, 6, 6, 0], 1)
    assert [param.name for param in program[TEMPLATE].params] == ["x", "n", "how"]


def test_a_mangled_name_gives_the_types(built):
    code, architecture = built
    q = queue_on(architecture)
    program = q.load(code)
    x, y = q.asarray(np.arange(8, dtype=np.float32)), q.zeros(1, np.float32)
    q.launch(program["first_lane"], 1, 1, x[4:], y)
    assert y[0] == 4
    assert [param.is_const for param in program["first_lane"].params] == [True, False]
    with pytest.raises(usmrt.ArgumentError, match=r"\(int\) of weigh cannot take 2\.5"):
        q.launch(program["weigh"], 1, 1, x, 2.5)
    with pytest.raises(usmrt.ArgumentError, match=r"axpy cannot be launched.*prototype"):
        program["axpy"]
    with pytest.raises(usmrt.ArgumentError, match="unknown type name 'Shift'"):
        program[TEMPLATE]


def test_a_prototype_is_enough(cubin):
    q = queue_on("sm_90")
    x = q.asarray(np.ones(4, np.float32))
    q.parallel_for(q.load(cubin, AXPY)["axpy"], 4, 2, x, x, 4)
    assert x.numpy().tolist() == [3] * 4


@pytest.mark.parametrize(
    ("name", "declarations", "message"),
    [
        ("axpy", AXPY.replace("size_t", "int"), r"'n' \(int\) is declared as 4 bytes.*has 8"),
        ("axpy", AXPY.replace(", size_t n", ""), "3 parameters, but has 4"),
        ("axpy", AXPY.replace("float a", "Real a"), "unknown type name 'Real'"),
        ("weigh", "__global__ void weigh(double* x, int n);", r"built with \(float\*, int\)"),
        ("weigh", "__global__ void weigh(const float* x, int n);", "built with"),
        ("weigh", "__global__ void weigh(float* x, float n);", "built with"),
        (TEMPLATE, "struct Shift { float by; };", "4 bytes at offset 12.*32 bytes at offset 16"),
        ("ops::shift<int>", "", "no kernel 'ops::shift<int>'"),
        ("absent", "__global__ void absent();", "no kernel 'absent'"),
    ],
)
def test_declarations_that_disagree_with_the_binary(cubin, name, declarations, message):
    program = queue_on("sm_90").load(cubin, declarations)
    with pytest.raises(usmrt.ArgumentError, match=message):
        program[name]
    assert program["first_lane"].name == "first_lane"


def test_an_undeclared_global_may_hold_a_pointer(cubin):
    q = queue_on("sm_90")
    assert q.load(cubin)["weigh"]._info.has_hidden_pointers
    assert not q.load(cubin, SOURCE)["weigh"]._info.has_hidden_pointers


def test_a_body_that_casts_const_away_counts_as_writing(cubin):
    q = queue_on("sm_90")
    casting = AXPY.replace(";", " { *(float*)x = a; }")
    assert q.load(cubin, casting)["axpy"]._info.may_write_const
    assert not q.load(cubin, AXPY)["axpy"]._info.may_write_const
    assert not q.load(cubin, SOURCE)["axpy"]._info.may_write_const


def test_a_truncated_object_never_reaches_the_driver(built):
    code, architecture = built
    q = queue_on(architecture)
    is_text = b"\0" not in code
    # Text that ends between two kernels is whole; these ends are inside the last one.
    lengths = range(code.rindex(b".entry"), code.rindex(b"ret;"), 29) if is_text else ()
    for length in [0, 1, 30, 64, *(lengths or [*range(65, len(code), 97), len(code) - 1])]:
        with pytest.raises(usmrt.ArgumentError, match="cut short"):
            q.load(code[:length], SOURCE)
    assert q.device._adapter.loaded == []


def test_damage_is_an_argument_error_or_goes_unseen(built):
    code, architecture = built
    chance, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(code)
        for _ in range(20):
            damaged[chance.randrange(len(code))] = chance.randrange(256)
        try:
            binaries.read(bytes(damaged), architecture)
        except usmrt.ArgumentError:
            refused += 1
    assert refused > 0


@pytest.mark.parametrize("architecture", ["sm_75", "gfx942", "gfx90a:xnack+", None])
def test_a_binary_for_another_device(built, architecture):
    code, _ = built
    if code.startswith(b"__CLANG") and architecture == "gfx90a:xnack+":
        architecture = "gfx90a"
    q = usmrt.Queue("cpu") if architecture is None else queue_on(architecture)
    with pytest.raises(usmrt.ArgumentError, match=r"built for .*(sm|compute|gfx).*q\.compile"):
        q.load(code)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("kernels.cubin", "bytes or a pathlib.Path"),
        (None, "bytes or a pathlib.Path"),
        (Path("/absent/kernels.cubin"), "cannot read"),
        (SOURCE, "no code object"),
        (Path(np._core._multiarray_umath.__file__), "hipcc --genco"),
        (b"CCOB" + bytes(100), "--offload-compress"),
    ],
    ids=["text", "none", "absent", "source", "host library", "compressed bundle"],
)
def test_what_is_no_code_object(q, code, message):
    with pytest.raises(usmrt.ArgumentError, match=message):
        q.load(code)


def test_a_generic_target_serves_only_its_own_processors():
    targets = ("gfx9-generic", "gfx9-4-generic", "gfx12-generic", "gfx1201")
    code = bundle({f"hipv4-amdgcn-amd-amdhsa--{name}": name.encode() for name in targets})
    devices = ("gfx906:xnack-", "gfx942:xnack+", "gfx950", "gfx1200", "gfx1201")
    chosen = [choose_from_bundle(code, device).decode() for device in devices]
    assert chosen == ["gfx9-generic", *["gfx9-4-generic"] * 2, "gfx12-generic", "gfx1201"]
    for device in ("gfx908", "gfx90a", "gfx1250"):
        with pytest.raises(usmrt.ArgumentError, match=device):
            choose_from_bundle(code, device)
