"""SPIR-V from OpenCL C, beside Intel's OpenCL CPU device."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import usmrt
from usmrt.compiler.spirv import grammar

from . import dpnp_sample, opencl_cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reference(opencl_module):
    variables = {**dpnp_sample.on_intel(), "PYTHONPATH": str(dpnp_sample.site_packages())}
    output = opencl_module.with_name("intel.npz")
    command = [sys.executable, opencl_cases.__file__, opencl_module, output]
    subprocess.run(command, env=os.environ | variables, check=True)
    return np.load(output)


def differences(results, reference):
    return [
        line
        for name, got in results.items()
        for line in opencl_cases.differences(name, got, reference[name])
    ]


def test_functions_and_conversions_agree(opencl_module, reference):
    results = opencl_cases.on_usmrt(usmrt.Queue(), opencl_module)
    assert differences(results, reference) == []
    results["float_exact"][0, -1] += 1
    assert len(differences(results, reference)) == 1


def test_dpctl_builds_a_program_from_spirv(run, opencl_module, reference, tmp_path):
    script = [sys.executable, opencl_cases.__file__, opencl_module, tmp_path / "ours.npz"]
    result = run(*script, "int_whole")
    assert result.returncode == 0, result.stderr
    results = np.load(tmp_path / "ours.npz")
    assert (list(results), differences(results, reference)) == (["int_whole"], [])


@pytest.mark.parametrize("options", [["-O0", "-g"], ["-O2"]], ids=["debug", "optimised"])
def test_structs_tables_local_memory_and_vector_printing(compile_opencl, options, capfd):
    source = """
        typedef struct { char tag; float scale; int steps[3]; } Settings;
        constant int squares[] = {0, 1, 4, 9};
        constant int* constant tables[] = {squares, squares + 2};
        kernel void mix(global float* out, Settings settings, local int* tile) {
            int i = get_local_id(0);
            tile[i] = tables[i % 2][i / 2] + settings.steps[i % 3];
            barrier(CLK_LOCAL_MEM_FENCE);
            switch (i) {
                case 0: printf("%v2hlf %v2hhd\\n", (float2)(1, 2), (char2)(-1, 3)); break;
                case 3: settings.scale = -1;
            }
            out[i] = tile[3 - i] * settings.scale + settings.tag;
        }"""
    q = usmrt.Queue("cpu")
    kernel = q.load(compile_opencl(source, *options))["mix"]
    settings, out = np.array((1, 0.5, 10, 20, 30), kernel.params[1].dtype)[()], q.zeros(4, "f4")
    q.launch(kernel, 1, 4, out, settings, 0, shared=16).wait()
    assert out.to_host().tolist() == [10.5, 16.5, 13, -9]
    assert capfd.readouterr().out == "1.000000,2.000000 -1,3\n"


def test_the_numbers_are_those_of_khronos(compiler):
    def load(name):
        return json.loads(
            (compiler / "include/spirv/unified1" / f"{name}.grammar.json").read_text()
        )

    core = load("spirv.core")
    known = {each["opcode"]: each for each in core["instructions"]}

    def names(number):
        return [name[2:] for name in (known[number]["opname"], *known[number].get("aliases", ()))]

    for number, form in grammar.FORMS.items():
        kinds = [operand["kind"] for operand in known[number].get("operands", ())]
        assert form.name in names(number)
        assert form[1:3] == ("IdResultType" in kinds, "IdResult" in kinds), form.name
    assert all(name in names(number) for number, name in grammar.HINTS.items())
    assert not grammar.UNSERVED.keys() & (grammar.FORMS.keys() | grammar.HINTS.keys())
    extended = load("extinst.opencl.std.100")["instructions"]
    assert {each["opcode"]: each["opname"] for each in extended} == grammar.OPENCL_STD
    (built_ins,) = (each for each in core["operand_kinds"] if each["kind"] == "BuiltIn")
    pairs = {(each["value"], each["enumerant"]) for each in built_ins["enumerants"]}
    assert pairs >= set(grammar.BUILT_INS.items())
