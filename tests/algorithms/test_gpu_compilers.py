"""A GPU's kernels compile with the vendors' real compilers. NVIDIA's have assembly of their own."""

import os
from pathlib import Path

import pytest

import usmrt
from usmrt import algorithms, cli
from usmrt.algorithms import programs, staging

from .samples import ALL

pytestmark = pytest.mark.skipif(not ALL, reason="run by .ci/algorithms")


class Collected(Exception):
    pass


@pytest.mark.parametrize(
    "command",
    [
        lambda q: algorithms.scan(q, q.zeros(9, "f2"), "max"),
        lambda q: algorithms.sort(q, q.zeros(3000, "c8"), q.zeros(3000, "u4")),
        lambda q: algorithms.sort(q, q.zeros(9, "f8"), q.zeros(9, "u1")),
        lambda q: algorithms.select(q, q.zeros(9, "c16"), "abs(x) < 1"),
        lambda q: algorithms.select(q, q.zeros(9, "?"), "x"),
        lambda q: staging.readable(q, q.zeros((40, 50), "u4").T, ()),
    ],
    ids=["scan", "radix sort", "merge sort", "select", "flags", "strided"],
)
def test_for_warps_of_32(command, tmp_path, monkeypatch):
    def collect(q, *parts):
        (tmp_path / "kernels.hip").write_text(programs.source_of(*parts))
        raise Collected

    monkeypatch.setattr(programs, "geometry_of", lambda _: programs.Geometry(256, 32, 8192, 64))
    monkeypatch.setattr(programs, "compiled", collect)
    with pytest.raises(Collected):
        command(usmrt.Queue())
    vendor = Path(os.environ["USMRT_TEST_VENDOR"])
    monkeypatch.syspath_prepend(vendor / "cuda")
    monkeypatch.setenv("USMRT_HIP_LIBRARY", str(vendor / "rocm" / "lib" / "libamdhip64.so.6"))
    assert cli.main(["compile", str(tmp_path / "kernels.hip"), "--target", "sm_75", "gfx1100"]) == 0
