import ctypes
import re
import shutil
import sys

import pytest

import usmrt
from usmrt.cli import main
from usmrt.interop.unified_runtime import adapter_path
from usmrt.interop.unified_runtime.headers import find_headers


def edited_headers(folder, name, old, new):
    target = folder / "unified-runtime"
    shutil.copytree(find_headers().include / "unified-runtime", target)
    text = (target / name).read_text()
    assert old in text
    (target / name).write_text(text.replace(old, new))
    return folder


def test_the_command_prints_the_path(adapter, capsys):
    assert main(["ur-path"]) == 0
    assert capsys.readouterr().out == f"{adapter}\n"


def test_every_enumerator_of_the_header_is_read():
    headers = find_headers()
    written = set(re.findall(r"^  (UR_\w+)\b.* =", headers.api, re.M))
    read = {
        f"UR_{enum.upper()}_{name}" for enum, names in headers.enums().items() for name in names
    }
    assert {
        name for name in written - read if not re.search("FORCE_UINT32|API_VERSION", name)
    } == set()
    assert headers.answer_types()["device_info"].keys() == headers.enums()["device_info"].keys()


def test_missing_headers_are_named(tmp_path, capsys):
    assert main(["ur-path", "--include", str(tmp_path)]) == 1
    assert re.search(rf"{re.escape(str(tmp_path))}.*usmrt\[ur\]", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("ur_api.h", "UR_MAKE_VERSION(0, 12)", "UR_MAKE_VERSION(0, 13)"), r"0\.13.*for 0\.12"),
        (("ur_ddi.h", "LaunchWithArgsExp", "Launch"), "no urEnqueueKernelLaunchWithArgsExp"),
        (("ur_api.h", "uint32_t align;", "uint64_t align;"), "ur_usm_desc_t::align is not where"),
    ],
    ids=["version", "function", "layout"],
)
def test_other_headers_are_refused_by_name(tmp_path, edit, message):
    with pytest.raises(usmrt.CompileError, match=message):
        adapter_path(edited_headers(tmp_path, *edit))


def test_another_loader_version_is_refused_by_name(ur, adapter, capfd):
    table = (ctypes.c_void_p * 64)()
    result = ctypes.CDLL(adapter).urGetQueueProcAddrTable(13, table)
    assert result == ur.constant("result.ERROR_UNSUPPORTED_VERSION")
    assert not any(table)
    assert "the loader is Unified Runtime 0.13" in capfd.readouterr().err


def test_paths_stay_text(tmp_path, monkeypatch):
    python = str(tmp_path / 'a "quoted" \\ é' / "python")
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path / "my $(cache)"))
    monkeypatch.setattr(sys, "executable", python)
    with open(adapter_path(), "rb") as library:
        assert python.encode() in library.read()


@pytest.mark.parametrize(
    ("name", "mode", "message"), [("a,b", 0o700, "with ','"), ("open", 0o777, "other users")]
)
def test_an_unfit_cache_folder_is_refused(tmp_path, monkeypatch, name, mode, message):
    (tmp_path / name).mkdir()
    (tmp_path / name).chmod(mode)
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path / name))
    with pytest.raises(usmrt.CompileError, match=message):
        adapter_path()


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler -O2")
    with pytest.raises(usmrt.CompileError, match="CXX names 'no-such-compiler -O2'"):
        adapter_path()
