"""A pytest plug-in: each program that a test compiles must compile with AMD's hiprtc too."""

import os

import pytest

import usmrt
from usmrt import compiler
from usmrt.adapters.hip.platforms.amd.toolchain import Hiprtc


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if not any("cuda_intrinsics" in mark.args for mark in item.iter_markers("needs"))
    ]


@pytest.fixture(autouse=True)
def compile_twice(monkeypatch, request):
    toolchain = Hiprtc("gfx90a", os.environ["AMD_RUNTIME"])
    compile_here = usmrt.Queue.compile

    def compile_for_both(queue, source, **options):
        program = compile_here(queue, source, **options)
        compiler.build(compiler.Source.load(source, **options), toolchain)
        request.node.user_properties.append(("compiled_for", "amd"))
        return program

    monkeypatch.setattr(usmrt.Queue, "compile", compile_for_both)
