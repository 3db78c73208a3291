"""Files that users stored with the release, commit 6e235a5, still open whole.

The release wrote the traces in samples/, and printed the summary beside each.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from usmrt import cli

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("name", ["trace.json", "trace.pftrace"])
def test_a_trace_has_the_summary_that_it_had(name, capsys):
    assert cli.main(["trace", str(SAMPLES / name)]) == 0
    assert capsys.readouterr().out == (SAMPLES / f"{name}.txt").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_expected_failures_name_the_tests_that_they_named(tmp_path, encoding):
    """These tests pass, so each that the file covers is reported as an unexpected pass."""
    text = (SAMPLES / "expected_failures.toml").read_text()
    (tmp_path / "known.toml").write_text(text, encoding)
    options = ["--device=cpu", "--migration=none", "--rule=copies.2", "--rule=copies.6"]
    command = [sys.executable, "-m", "usmrt", "conformance", "--expected-failures=known.toml"]
    done = subprocess.run(command + options, cwd=tmp_path, capture_output=True, text=True)
    assert re.search(r"^copies +\d+ +4 +0 +0$", done.stdout, re.MULTILINE), (
        done.stdout + done.stderr
    )
    assert "One case." in done.stdout and "Every case, in one mode." in done.stdout
    assert "Another platform." not in done.stdout
