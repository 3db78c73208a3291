"""An owner of an AMD card must not see the suite fail for a kernel that cannot compile there."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_language_chapters_kernels_compile_with_hiprtc(vendor, tmp_path):
    results = tmp_path / "results.xml"
    options = ["-q", "-p", "also_for_amd", "-p", "no:cacheprovider", f"--junit-xml={results}"]
    chapter = HERE.parents[1].glob("conformance/test_language_*.py")
    environment = {
        "AMD_RUNTIME": str(vendor("rocm") / "lib" / "libamdhip64.so.6"),
        "PYTHONPATH": os.pathsep.join([str(HERE), *sys.path]),
        "USMRT_DEVICE": "cpu",
    }
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *chapter],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert results.read_text().count("compiled_for") >= 12
