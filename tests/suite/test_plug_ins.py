"""Third-party adapters: the example, really installed, and plug-ins that are broken."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "adapter"


@pytest.mark.slow
def test_the_installed_example_passes_the_chapters_it_declares(python, conformance, site, tmp_path):
    package = shutil.copytree(EXAMPLE, tmp_path / "package")  # building leaves files behind
    installed = python("-m", "pip", "install", "--no-deps", "--target", site, package)
    assert installed.returncode == 0, installed.stderr
    assert "threads:0: Python threads" in python("-m", "usmrt", "devices").stdout

    result = conformance("--adapter=Threads")
    assert result.returncode == 0, result.stdout + result.stderr
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())
    for chapter in project["tool"]["usmrt-threads"]["chapters"]:
        assert re.search(rf"^{chapter} +[1-9]\d* +0 +0 ", result.stdout, re.MULTILINE), chapter


def test_an_adapter_instance_needs_no_entry_point(python):
    script = (
        f"import sys; sys.path.append({str(EXAMPLE)!r})\n"
        "import usmrt, usmrt_threads\n"
        "q = usmrt.Queue(usmrt_threads.ThreadAdapter())\n"
        "print(q.device.platform, q.asarray([1, 2], 'device').to_host())\n"
        "q.compile('')\n"
    )
    result = python("-B", "-c", script)
    assert result.stdout == "threads [1 2]\n"
    assert "DeviceError: the threads platform lacks the capability 'kernels'" in result.stderr


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("import no_such_driver", "No module named 'no_such_driver'"),
        ("def make(:", "SyntaxError"),
        ("raise SystemExit('no licence')", "no licence"),
        ("def make(): raise OSError('no card')", "no card"),
        ("def make(): return 42", "42"),
        ("import usmrt; make = usmrt.Adapter", "abstract"),
    ],
    ids=["missing import", "syntax", "exits", "factory raises", "no adapter", "incomplete"],
)
def test_a_broken_plug_in_is_explained_and_harms_nothing(python, plug_in, site, module, cause):
    (site / "faulty.py").write_text(module)
    plug_in(faulty="faulty:make", wrapped="wrapped_adapters:Sound")
    script = (
        "import usmrt\n"
        "print(*sorted({device.platform for device in usmrt.devices()} - {'amd', 'nvidia'}))\n"
        "print(usmrt.Queue('cpu').zeros(1)[0], usmrt.Queue('wrapped').zeros(1)[0])\n"
        "usmrt.Queue('faulty')\n"
    )
    result = python("-c", script)
    assert result.stdout == "cpu wrapped\n0.0 0.0\n", result.stderr
    assert re.search(f"DeviceError: .*'faulty'.*{cause}", result.stderr)


def test_a_plug_in_is_not_imported_until_it_is_asked_for(python, plug_in, site):
    (site / "loud.py").write_text("print('imported')")
    plug_in(loud="loud:make", cpu="loud:make")
    result = python("-c", "import usmrt; print(usmrt.Queue('cpu').zeros(1)[0]); usmrt.Queue()")
    assert (result.returncode, result.stdout) == (0, "0.0\n")


def test_the_suite_refuses_an_adapter_whose_name_is_not_its_entry_points(on_wrapped):
    result = on_wrapped("Misnamed")
    assert result.returncode == 1
    assert "named 'another'" in result.stderr
