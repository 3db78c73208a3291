"""`q.load` of SPIR-V, good and bad."""

import array
import contextlib
import random

import numpy as np
import pytest

import usmrt
from usmrt.compiler import spirv
from usmrt.signature import Image

from .assembler import CALLER, VARIED, kernel, library


@pytest.fixture(scope="module")
def q():
    return usmrt.Queue()


class NoCompiler:
    """Stops after the translation."""

    identity, macros = "none", {}

    def compile(self, unit):
        self.unit = unit
        return Image(b"", {each.name: each.name for each in (*unit.kernels, *unit.variables)})


def translate(code, toolchain=None):
    return spirv.build(spirv.whole_module(code), toolchain or NoCompiler(), 32)


def swapped(code):
    words = array.array("I", code)
    words.byteswap()
    return words.tobytes()


@pytest.mark.parametrize("form", [bytes, swapped])
def test_a_kernel_runs(q, form):
    program = q.load(form(VARIED))
    out, settings = q.zeros(40, np.uint32), np.zeros((), program["k"].params[1].dtype)
    settings["at8"] = 3
    q.launch(program["k"], 1, 40, out, settings[()], 0, shared=160)
    assert out.to_host().tolist() == [int((12 * (i + 1)) ** 0.5) for i in range(40)]
    assert program.variable("calls").to_host().view(np.uint32)[0] == 42


def test_a_second_build_comes_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    first, second = NoCompiler(), NoCompiler()
    assert translate(VARIED, first) == translate(VARIED, second)
    assert (hasattr(first, "unit"), hasattr(second, "unit")) == (True, False)


@pytest.mark.parametrize("source", ["described", "file"])
def test_a_debug_line_names_its_file_either_way(source, tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    header = 'debug = ExtInstImport "NonSemantic.Shader.DebugInfo.200"; file = String "main.cpp"'
    body = f"mark = ExtInst void debug 103 {source} three three one one; Store out two"
    toolchain = NoCompiler()
    translate(
        kernel("out:global", body, header, "described = ExtInst void debug 35 file"), toolchain
    )
    assert '#line 3 "main.cpp"' in toolchain.unit.text


def test_names_stay_text(q):
    name = "*/ #error \\ double"
    program = q.load(kernel("out:global", "Store out two", name=name))
    out = q.zeros(1, np.uint32)
    q.launch(program[name], 1, 1, out)
    assert out.to_host()[0] == 2


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (VARIED[:-2], "bytes are not a header and whole words"),
        (VARIED[:-4], "no OpFunctionEnd"),
        (VARIED[:40], "OpExtInstImport at byte 28 .* truncated"),
        (kernel("", "9999 zero"), "unknown instruction 9999 at byte"),
        (kernel("", "x = ExtInst u32 std 300 one"), "unknown instruction 300 of OpenCL.std"),
        (kernel("", "x = IAdd u32 one"), "OpIAdd at byte .* wrong operands"),
        (kernel("", "x = IAdd u32 one absent"), "used and never defined"),
        (kernel("", "Branch one"), "OpBranch at byte"),
        (kernel("", "98 zero zero zero zero"), "images are not served"),
        (kernel("x:odd", "", declarations="odd = TypeInt 24 0"), "ints of 24 bits"),
        (kernel("x:loop", "", declarations="loop = TypeStruct loop"), "nested too deeply"),
        (kernel("", "", header="ExecutionMode main 35 128"), "sub-groups of 128"),
        (library('EntryPoint 5 main "shade"'), "'shade' is a shader"),
        (CALLER, "no linked module defines the function 'triple'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_module_is_refused_by_name(q, code, message):
    with pytest.raises(usmrt.CompileError, match=message):
        q.load(code)


def test_one_kernel_that_is_not_served_leaves_the_others(q):
    second = "other = Function void 0 signature; start = Label; 98 zero zero; Return; FunctionEnd"
    program = q.load(kernel("", "", header='EntryPoint 6 other "image"', functions=second))
    q.launch(program["k"], 1, 1).wait()
    with pytest.raises(usmrt.ArgumentError, match="images are not served"):
        program["image"]


def test_every_truncation_is_refused():
    start = VARIED.index(b"k\0\0\0")  # before it, the module has no kernel to miss
    for length in range(start, len(VARIED), 4):
        with pytest.raises(usmrt.CompileError):
            translate(VARIED[:length])


def mutated(seed):
    generator, words = random.Random(seed), array.array("I", VARIED)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(5, len(words))
        opcode = words[at] & ~0xFFFF | generator.randrange(400)
        choices = [generator.randrange(70), generator.choice(words), opcode, 0xFFFFFFFF]
        words[at] = generator.choice([*choices, words[at] ^ 1 << generator.randrange(32)])
    return words.tobytes()


def test_a_damaged_module_translates_or_is_a_compile_error(tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    translated = 0
    for seed in range(1000):
        with contextlib.suppress(usmrt.CompileError):
            translate(mutated(seed))
            translated += 1
    assert 50 < translated < 900
