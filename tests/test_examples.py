"""The main job, the graph search, and the command line, as a user runs them."""

import random
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(*command):
    arguments = [sys.executable, *map(str, command)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=250)


def wordcount(*files):
    result = run(EXAMPLES / "wordcount.py", *files)
    assert result.returncode == 0, result.stderr
    assert "check:      matches collections.Counter" in result.stdout
    return result.stdout


def test_wordcount_on_ten_megabytes_of_source():
    files, size = [], 0
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if size < 10_000_000:
            files.append(path)
            size += path.stat().st_size
    assert size >= 10_000_000
    assert f"in {size:,} bytes" in wordcount(*files)


@pytest.mark.parametrize(
    ("content", "summary"),
    [
        (b"", "0 (0 distinct)"),
        (b" \r\n\t", "0 (0 distinct)"),
        (b"a ab a\r\nab\x00 a", "5 (3 distinct)"),
        (b"x" * 100_000 + b" " + b"x" * 100_000, "2 (1 distinct)"),
        (b" ".join(b"%d" % n for n in range(50_000)), "50,000 (50,000 distinct)"),
    ],
    ids=["empty", "blank", "prefixes", "long words", "outgrows the first table"],
)
def test_wordcount_on_odd_files(tmp_path, content, summary):
    (tmp_path / "a file").write_bytes(content)
    assert f"words:      {summary}" in wordcount(tmp_path / "a file")


def test_wordcount_on_a_binary_file_prints_no_control_bytes(tmp_path):
    (tmp_path / "noise").write_bytes(random.Random(0).randbytes(300_000) + b" \x1b[2J" * 99)
    assert "\x1b" not in wordcount(tmp_path / "noise", sys.executable)


def test_wordcount_names_a_missing_file(tmp_path):
    result = run(EXAMPLES / "wordcount.py", tmp_path / "absent")
    assert result.returncode == 2
    assert "absent" in result.stderr
    assert "Traceback" not in result.stderr


def test_graph_search():
    result = run(EXAMPLES / "graph_search.py", "--nodes", 2000)
    assert result.returncode == 0, result.stderr
    assert "matches the Python search" in result.stdout


def test_devices_lists_the_cpu_and_explains_the_rest():
    result = run("-m", "usmrt", "devices")
    assert result.returncode == 0, result.stderr
    assert "cpu:0: " in result.stdout
    assert "capabilities: " in result.stdout
    for platform in ("amd", "nvidia"):
        assert f"{platform}:0: " in result.stdout or f"{platform}: not available: " in result.stdout
