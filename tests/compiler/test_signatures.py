"""Signatures and layouts. Each is also confirmed by the toolchain as the program is built."""

from pathlib import Path

import numpy as np
import pytest

from usmrt.compiler import Source, build, describe_struct, instantiate
from usmrt.errors import ArgumentError, CompileError, UnknownNameError
from usmrt.signature import PointerField
from usmrt.support.dtypes import is_pointer

SOURCE = Source.load(Path(__file__).with_name("signatures.hip"))


@pytest.fixture(scope="module")
def program(toolchain):
    return build(SOURCE, toolchain)


def params(program, kernel):
    return {param.name: param for param in program.kernels[kernel].params}


def offsets(dtype):
    return {name: dtype.fields[name][1] for name in dtype.names}


def test_kernels_are_found_however_they_are_declared(program):
    assert list(program.kernels)[:9] == [
        "ns::inner::nested",
        "ns::versioned",
        "hidden",
        "plain_c",
        "internal",
        "bounded",
        "fill_float",
        "fill_short",
        "later",
    ]
    assert len(program.kernels) == 16
    assert program.templates == ("ns::scale", "ns::pack")
    assert set(program.image.symbols) >= {*program.kernels, *program.variables}
    assert list(params(program, "later")) == ["out"]


def test_kernels_that_cannot_be_launched_say_why(program):
    assert set(program.refused) == {"twice", "by_reference", "only_declared"}
    assert "overloaded" in program.refused["twice"]
    assert "'value' (const int &) is a reference" in program.refused["by_reference"]
    assert "not defined" in program.refused["only_declared"]


def test_scalars(program):
    found = params(program, "scalars")
    expected = ["?", "i1", "u2", "i4", "i8", "u8", "f4", "f8", "u4", "i1", "f2", "u2", "i4"]
    assert [param.dtype for param in found.values()] == expected
    assert [name for name, param in found.items() if param.is_const] == ["d"]
    assert [name for name, param in found.items() if param.is_bfloat16] == ["l"]
    assert not any(is_pointer(param.dtype) or param.is_pointer for param in found.values())
    assert found["g"].type_name == "real"
    assert "arg12" in found


def test_pointers(program):
    found = params(program, "pointers").values()
    assert all(param.is_pointer and is_pointer(param.dtype) for param in found)
    assert [param.pointee for param in found] == ["f4", "f4", "i4", "f4", "f4", "u4", "u2"]
    assert [param.name for param in found if param.is_const] == ["in", "sized", "const_rows"]
    assert [param.name for param in found if param.is_bfloat16] == ["brain"]
    assert not any(param.is_indirect for param in found)


def test_vectors(program):
    *values, pointer = params(program, "vectors").values()
    assert [(item.dtype.itemsize, item.alignment) for item in values] == [(12, 4), (16, 16), (8, 8)]
    assert pointer.pointee == np.dtype([(lane, "f4") for lane in "xyzw"])
    assert pointer.pointee_alignment == 16


def test_a_pointer_is_indirect_if_it_may_lead_to_another(program):
    found = params(program, "indirect")
    assert all(param.is_indirect for param in found.values())
    assert [name for name, param in found.items() if param.pointee is None] == ["a", "d"]
    assert is_pointer(found["b"].pointee)
    assert not any(param.is_indirect for param in params(program, "direct").values())


def test_pointers_inside_values(program):
    found = params(program, "by_value")
    assert found["table"].pointer_fields == (
        PointerField("rows[0].data", 8, True, False, np.dtype("f4"), "const float *"),
        PointerField("rows[1].data", 24, True, False, np.dtype("f4"), "const float *"),
    )
    for name, expected in ("node", ("next", 8, True)), ("derived", ("link", 16, False)):
        [field] = found[name].pointer_fields
        assert (field.path, field.offset, field.is_indirect) == expected and not field.is_const
    indirect = [name for name, param in found.items() if param.is_indirect]
    assert indirect == ["node", "either", "tagged", "secret"]


def test_what_cannot_be_described_is_opaque(program):
    found = params(program, "by_value")
    assert [found[name].dtype for name in ("flags", "either", "secret")] == ["V4", "V8", "V16"]
    assert offsets(found["tagged"].dtype) == {"tag": 0, "anonymous_at_8": 8, "x": 16, "y": 18}


def test_padding_packing_and_bases(program):
    packed, wide, tail, triple, wrapper, plain = params(program, "layouts").values()
    assert (offsets(packed.pointee), packed.pointee.itemsize) == ({"tag": 0, "value": 1}, 5)
    assert (wide.pointee.itemsize, wide.pointee_alignment, wide.pointee["weight"]) == (64, 64, "f2")
    assert offsets(tail.pointee) == {"first": 0, "second": 8, "reused": 9}
    assert offsets(triple.pointee) == {"first": 0, "second": 8, "third": 16}
    assert offsets(wrapper.pointee) == {"tag": 0, "value": 8, "tail": 16, "extra": 24}
    assert plain.pointee == np.dtype([("a", "i4"), ("b", "f4")])


def test_globals(program):
    summary = {
        name: (variable.shape, variable.is_constant, variable.holds_pointer)
        for name, variable in program.variables.items()
    }
    assert summary == {
        "ns::table": ((2, 3), False, False),
        "counter": ((), False, False),
        "settings": ((), True, False),
        "head": ((), False, True),
    }
    assert program.variables["ns::table"].dtype == np.float32


def test_describe_struct(toolchain):
    table = describe_struct(SOURCE, toolchain, "Table")
    assert offsets(table) == {"ready": 0, "rows": 8, "inner": 40, "colour": 64, "grid": 68}
    assert (table.itemsize, table["grid"].shape) == (96, (2, 3))
    assert is_pointer(table["rows"].base["data"])
    assert not is_pointer(table["rows"].base["size"])
    assert describe_struct(SOURCE, toolchain, "ns::Pair<half>")["second"] == np.float16
    assert describe_struct(SOURCE, toolchain, "Plain").names == ("a", "b")


@pytest.mark.parametrize("name", ["Nod", "real", "Incomplete", "Node; int x", "Node*", ""])
def test_an_unknown_struct_lists_the_known(toolchain, name):
    with pytest.raises(UnknownNameError, match=r"Node, Span, .*Plain, ns::Pair<\.\.\.>"):
        describe_struct(SOURCE, toolchain, name)


def test_instantiate(toolchain):
    instance = instantiate(SOURCE, toolchain, "ns::scale<unsigned long long>")
    (kernel,) = instance.kernels.values()
    assert kernel.name == "ns::scale<unsigned long long>"
    assert (kernel.params[0].pointee, kernel.params[1].dtype) == ("u8", "u8")
    assert kernel.name in instance.image.symbols
    assert len(instance.variables) == 4


def test_specialisations_and_packs(toolchain):
    special = instantiate(SOURCE, toolchain, "ns::scale<char>")
    assert list(params(special, "ns::scale<char>")) == ["data", "other_name"]
    name = "ns::pack<-3, const float*, ns::Pair<int>>"
    first, second = params(instantiate(SOURCE, toolchain, name), name).values()
    assert (first.name, first.is_const, second.dtype.itemsize) == ("values0", True, 8)


@pytest.mark.parametrize(
    "name",
    [
        "scale<float>",
        "bounded<int>",
        "ns::scale<float>; int injected",
        "ns::scale<float>, ns::scale<int>",
        'ns::scale<float>\n#include "other.h"',
        "ns::scale<decltype([]{})>",
        "ns::scale<float/**/>",
        "ns::scale<float",
        "ns::scale<float>>",
    ],
)
def test_only_a_template_name_is_accepted(toolchain, name):
    with pytest.raises(UnknownNameError, match=r"bounded, .*ns::scale<\.\.\.>"):
        instantiate(SOURCE, toolchain, name)


def test_a_template_needs_arguments(toolchain):
    with pytest.raises(UnknownNameError, match="give its arguments"):
        instantiate(SOURCE, toolchain, "ns::scale")
    with pytest.raises(ArgumentError, match="must be a str, not 3"):
        instantiate(SOURCE, toolchain, 3)


@pytest.mark.parametrize(("argument", "logged"), [("flot", "flot"), ("Node", r"\.hip\W35\b")])
def test_a_bad_instance_gives_the_toolchains_log(toolchain, argument, logged):
    with pytest.raises(CompileError, match=logged) as caught:
        instantiate(SOURCE, toolchain, f"ns::scale<{argument}>")
    assert "error" in caught.value.log
