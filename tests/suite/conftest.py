import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def site(tmp_path):
    """A folder on the path of the processes that `python` starts."""
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.fixture
def plug_in(site):
    """Declares entry points, as installing a package would."""

    def declare(**entry_points):
        metadata = site / "plug_ins-1.dist-info"
        metadata.mkdir(exist_ok=True)
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-ins\nVersion: 1\n")
        lines = [f"{name} = {value}\n" for name, value in entry_points.items()]
        (metadata / "entry_points.txt").write_text("".join(["[usmrt.adapters]\n", *lines]))

    return declare


@pytest.fixture
def python(site, tmp_path):
    """Runs Python away from the checkout, with none of the caller's choices of device or mode."""

    def run(*arguments, **variables):
        kept = ("USMRT_CACHE_DIR", "USMRT_CPU_THREADS")
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in kept or not name.startswith("USMRT_")
        }
        path = [site, HERE, HERE.parent / "core", *filter(None, [os.environ.get("PYTHONPATH")])]
        environment |= {"PYTHONPATH": os.pathsep.join(map(str, path)), **variables}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=280
        )

    return run


@pytest.fixture
def conformance(python):
    return lambda *arguments, **variables: python(
        "-m", "usmrt", "conformance", *arguments, **variables
    )


@pytest.fixture
def on_wrapped(conformance, plug_in):
    """Runs the suite on a class of wrapped_adapters.py."""

    def run(class_name, *arguments, **variables):
        plug_in(wrapped=f"wrapped_adapters:{class_name}")
        return conformance("--adapter", "wrapped", *arguments, **variables)

    return run
