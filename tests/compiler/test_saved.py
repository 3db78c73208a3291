"""A program's code as bytes and as text, for each compiler."""

import re

import pytest

import usmrt
from usmrt.compiler import Source, build
from usmrt.kernels import binaries
from usmrt.kernels.binaries import saved

SOURCE = "__global__ void triple(float* a) { a[threadIdx.x] *= 3; }"


@pytest.mark.parametrize("target", ["sm_90", "gfx90a"])
def test_saved_code_is_still_the_vendors_code_object(toolchain_for, target):
    made = build(Source.load(SOURCE), toolchain_for(target))
    code = saved.save({None: made}, target)
    assert list(binaries.read(code, target).kernels) == [made.image.symbols["triple"]]
    assert saved.restore(code, target) == {None: made}
    with pytest.raises(usmrt.ArgumentError, match=f"built for {target}.*needs another"):
        saved.restore(code, "another")


def test_nvrtc_keeps_the_ptx(toolchain_for):
    listing = build(Source.load(SOURCE), toolchain_for("sm_90")).image.listing.decode()
    assert re.search(r"\.entry \w*triple.*mul\.f32", listing, re.DOTALL)


def test_code_for_the_cpu_runs_only_as_it_was_built(monkeypatch):
    with usmrt.Context("cpu", check=True) as checked, usmrt.Context("cpu", check=False) as plain:
        code = usmrt.Queue(context=checked).compile(SOURCE).code
        with pytest.raises(usmrt.ArgumentError, match="built for cpu in check mode"):
            usmrt.Queue(context=plain).load(code)
        monkeypatch.setattr(saved, "front_end_version", lambda: "a later one")
        with pytest.raises(usmrt.ArgumentError, match="another version"):
            usmrt.Queue(context=checked).load(code)


def test_ipython_completes_kernels_and_fields():
    q = usmrt.Queue("cpu")
    assert q.compile(SOURCE)._ipython_key_completions_() == ["triple"]
    records = q.zeros(1, [("mass", "f4"), ("charge", "f4")])
    assert records._ipython_key_completions_() == ["mass", "charge"]
    assert "mass" in dir(records[0])
