"""The main job, the graph search, and the command line, as a user runs them."""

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
    # Twice over, since Debian's library, which has no tests in it, is a little smaller.
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")) * 2:
        if size < 10_000_000 and path.read_bytes().isascii():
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


def test_wordcount_prints_no_control_characters(tmp_path):
    (tmp_path / "log").write_bytes(b" \x1b[2J" * 99)
    assert "99  \\x1b[2J" in wordcount(tmp_path / "log")


def test_wordcount_sees_through_byte_order_marks_odd_spaces_and_split_accents(tmp_path):
    (tmp_path / "marked").write_text(
        "café\N{NO-BREAK SPACE}au cafe\N{COMBINING ACUTE ACCENT}", "utf-8-sig"
    )
    output = wordcount(tmp_path / "marked", tmp_path / "marked")
    assert "4  café\n" in output
    assert "words:      6 (2 distinct) in 28 bytes" in output


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [("utf-16", "line 1 has the byte 0xff"), ("cp1252", "line 2 has the byte 0xe9")],
)
def test_wordcount_names_a_file_that_is_not_utf8(tmp_path, encoding, cause):
    (tmp_path / "menu").write_text("tea\ncafé", encoding)
    result = run(EXAMPLES / "wordcount.py", tmp_path / "menu")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"menu is not UTF-8 text: {cause}" in result.stderr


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
