"""Finding platforms, and fitting work to a driver's limits. Neither needs a device."""

from __future__ import annotations

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from usmrt.adapter import Copy, Unavailable
from usmrt.adapters import hip
from usmrt.adapters.hip import commands, graphs
from usmrt.adapters.hip.platforms import nvidia


def test_unknown_platform_lists_the_known_ones():
    with pytest.raises(Unavailable, match=r"'os'.*amd, nvidia, cpu"):
        hip.load("os")


def test_missing_driver_lists_every_place(monkeypatch, tmp_path):
    (tmp_path / "text").write_text("not a library" * 10)
    monkeypatch.setattr(nvidia, "_DRIVERS", (str(tmp_path / "absent"), str(tmp_path / "text")))
    with pytest.raises(Unavailable, match="was not found") as failure:
        hip.load("nvidia")
    absent, text = failure.value.searched
    assert "absent: cannot open" in absent and "text: invalid ELF header" in text


def test_looking_for_a_missing_platform_starts_nothing(tmp_path):
    script = f"""if True:
        import os, sys, threading
        from usmrt.adapters import hip
        os.environ["USMRT_HIP_LIBRARY"] = {str(tmp_path / "absent")!r}
        try:
            hip.load("amd")
        except hip.Unavailable:
            print(threading.active_count(), {{"cffi", "pycparser", "cuda"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 set()\n"


def byte_pairs(copy):
    """Each (destination, source) address of a copy, in order."""
    planes, rows, columns = np.indices((copy.depth, copy.height, copy.width)).reshape(3, -1)
    sides = ((copy.destination, copy.destination_pitches), (copy.source, copy.source_pitches))
    addresses = [start + planes * plane + rows * row + columns for start, (row, plane) in sides]
    return list(zip(*addresses, strict=True))


@st.composite
def copies(draw):
    width, height, depth = (draw(st.integers(0, 4)) for _ in range(3))

    def pitches():
        row = draw(st.sampled_from([0, width, width, width + 1, 40]))
        return row, row * draw(st.sampled_from([0, height, height, height + 1]))

    return Copy(10_000, 20_000, width, height, depth, pitches(), pitches())


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(copies())
def test_pieces_move_the_same_bytes_within_the_limits(copy):
    pieces = list(commands.split_copy(copy, max_pitch=32))
    assert [pair for piece in pieces for pair in byte_pairs(piece)] == byte_pairs(copy)
    for piece in pieces:
        if not commands.is_linear(piece):
            for row, plane in (piece.destination_pitches, piece.source_pitches):
                assert piece.width <= row < 32 and plane % row == 0 and plane >= row * piece.height


def test_contiguous_box_is_one_linear_copy():
    box = Copy(100, 200, 4, 3, 2, (4, 12), (4, 12))
    assert list(commands.split_copy(box, max_pitch=2)) == [Copy(100, 200, 24)]


def test_wide_fan_is_folded_into_a_bounded_number_of_chains():
    branches, most = graphs.Branches(), graphs.MOST_BRANCHES
    edges = [branches.add([0] if node else []) for node in range(1000)]
    assert edges[1 : most + 1] == [[0]] * most
    assert edges[most + 1 :] == [[0, node - most] for node in range(most + 1, 1000)]


def test_narrow_graph_gets_no_extra_edge():
    """One long branch beside many forks and joins."""
    edges, join = [[], []], 1
    for _ in range(100):
        edges += [[join]] * 8
        edges.append(list(range(len(edges) - 8, len(edges))))
        join = len(edges) - 1
    branches = graphs.Branches()
    assert [branches.add(follows) for follows in edges] == edges
