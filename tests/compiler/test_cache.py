"""The compile cache, over a toolchain that only counts its calls."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from usmrt.compiler import Source, build, describe_struct
from usmrt.compiler.source import History
from usmrt.signature import Image
from usmrt.support.cache import DiskCache
from usmrt.support.dtypes import is_pointer

TEXT = "struct Node { Node* next[2]; };\n__global__ void k(Node node, int** p) {}"
HEADER_USER = '#include "cell.h"\n__global__ void k(cell value) {}'


class Counting:
    def __init__(self, identity="gfx90a:xnack-"):
        self.identity = identity
        self.macros = {}
        self.calls = 0

    def compile(self, unit):
        self.calls += 1
        symbols = {kernel.name: f"_{kernel.name}" for kernel in unit.kernels}
        return Image(b"\n\0" * 100_000 + self.identity.encode(), symbols, "log", {"k": "note"})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compiles(source, toolchain=None):
    """Whether building `source` called the toolchain."""
    toolchain = toolchain or Counting()
    build(replace(source, history=History()), toolchain)
    return toolchain.calls > 0


def value_dtype(source):
    """In a new program, since one program keeps to one version of its headers."""
    return build(replace(source, history=History()), Counting()).kernels["k"].params[0].dtype


def test_a_hit_equals_the_miss_and_keeps_pointer_marks():
    toolchain, source = Counting(), Source.load(TEXT)
    first, second = build(source, toolchain), build(source, toolchain)
    assert first == second
    assert (second.image.log, second.image.notes) == ("log", {"k": "note"})
    node, pointer = second.kernels["k"].params
    assert is_pointer(node.dtype["next"].base)
    assert is_pointer(pointer.pointee)
    for _ in range(2):
        assert is_pointer(describe_struct(source, toolchain, "Node")["next"].base)
    assert toolchain.calls == 2


def test_each_input_is_in_the_key(tmp_path):
    assert compiles(Source.load(TEXT))
    assert compiles(Source.load(TEXT + " "))
    assert compiles(Source.load(TEXT, ["-O1"]))
    assert compiles(Source.load(TEXT, [], [tmp_path]))
    assert compiles(Source.load(TEXT), Counting("gfx90a:xnack+"))
    assert not compiles(Source.load(TEXT))


def test_a_changed_header_rebuilds_even_with_its_size_and_time_kept(tmp_path):
    (tmp_path / "cell.h").write_text('#pragma once\n#include "./cell.h"\n#include "inner.h"')
    inner = tmp_path / "inner.h"
    inner.write_text("typedef short cell;")
    source = Source.load(HEADER_USER, [], [tmp_path])
    assert value_dtype(source) == "i2"
    before = inner.stat()
    inner.write_text("typedef float cell;")
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value_dtype(source) == "f4"
    assert not compiles(source)


@pytest.mark.parametrize(
    "include",
    [
        '#include "cell.h"',
        "#define NAME <cell.h>\n#include NAME",
        '#if __has_include("cell.h")\n#include "cell.h"\n#endif',
    ],
)
def test_a_header_that_newly_shadows_another_rebuilds(tmp_path, include):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    (second / "cell.h").write_text("typedef short cell;")
    source = Source.load(include + "\n__global__ void k(cell value) {}", [], [first, second])
    assert value_dtype(source) == "i2"
    (first / "cell.h").write_text("typedef float cell;")
    assert value_dtype(source) == "f4"


def test_a_header_edited_during_the_build_is_not_cached(tmp_path):
    class Editing(Counting):
        def compile(self, unit):
            (tmp_path / "cell.h").write_text("typedef float cell;")
            return super().compile(unit)

    (tmp_path / "cell.h").write_text("typedef short cell;")
    source = Source.load(HEADER_USER, [], [tmp_path])
    build(source, Editing())
    assert value_dtype(source) == "f4"


@pytest.mark.parametrize("damage", [lambda data: data[:-1] + b"?", lambda data: data[:9]])
def test_a_damaged_entry_is_replaced(folder, damage):
    source = Source.load(TEXT)
    assert compiles(source)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compiles(source)
    assert not compiles(source)


def test_the_cache_is_private(folder):
    source = Source.load(TEXT)
    assert compiles(source)
    (entry,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o666)
    assert compiles(source)
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write"):
        assert compiles(source)


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert compiles(Source.load(TEXT))
    assert compiles(Source.load(TEXT))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_only_costs_time(folder, monkeypatch, code):
    def fail(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    assert compiles(Source.load(TEXT))
    monkeypatch.setattr(os, "replace", fail)
    monkeypatch.setattr(os, "utime", fail)
    assert not compiles(Source.load(TEXT))
    assert compiles(Source.load(TEXT + " "))
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("limit", [{"max_bytes": 3500}, {"max_entries": 3}])
def test_the_least_recently_used_are_evicted(folder, limit):
    cache = DiskCache(str(folder), **limit)
    keys = [str(digit) * 64 for digit in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.store(key, bytes(1000))
        os.utime(folder / f"{key}.usmrt", (age, age))
    (folder / "notes.txt").write_bytes(bytes(10_000))
    assert cache.load(keys[0]) == bytes(1000)
    cache.store(keys[3], bytes(1000))
    assert [cache.load(key) is not None for key in keys] == [True, False, True, True]
    assert (folder / "notes.txt").exists()


def test_threads_build_at_once():
    sources = [Source.load(f"__global__ void k{index % 4}(int* p) {{}}") for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        names = list(pool.map(lambda source: list(build(source, Counting()).kernels), sources))
    assert names == [[f"k{index % 4}"] for index in range(16)]


CHILD = f"""
import sys
from usmrt.compiler import Source, build
from usmrt.signature import Image

class Toolchain:
    identity, macros = "child", {{}}
    def compile(self, unit):
        print("compiled")
        return Image(bytes(range(256)) * 8192, {{"k": "k"}})

assert build(Source.load({TEXT!r}), Toolchain()).image.code == bytes(range(256)) * 8192
print("libclang" in open("/proc/self/maps").read())
"""


@pytest.mark.slow
def test_eight_processes_leave_one_whole_entry_that_needs_no_libclang(folder):
    command = [sys.executable, "-c", CHILD]
    children = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(8)]
    assert [child.wait() for child in children] == [0] * 8
    assert [Path(entry).suffix for entry in os.listdir(folder)] == [".usmrt"]
    assert subprocess.check_output(command, text=True) == "False\n"
