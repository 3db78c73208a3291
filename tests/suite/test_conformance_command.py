"""`usmrt conformance`: its table, files, verdicts and refusals."""

import re
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

FILLS = "test_copies.py::test_a_fill_sets_exactly_its_elements"


def row(result, chapter):
    """Passed, failed, expected and skipped."""
    match = re.search(rf"^{chapter} +(\d+) +(\d+) +(\d+) +(\d+)$", result.stdout, re.MULTILINE)
    assert match, result.stdout + result.stderr
    return tuple(map(int, match.groups()))


def expect(tmp_path, test, **fields):
    fields = {"platform": "wrapped", "test": test, "reason": "a <known> fault"} | fields
    lines = [f'{name} = "{value}"' for name, value in fields.items()]
    (tmp_path / "known.toml").write_text("\n".join(["[[failure]]", *lines]))
    return "--expected-failures=known.toml"


def test_the_table_and_the_xml_agree_and_name_the_device(conformance, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --collect-only\n")
    selection = ("--chapter=occupancy", "--rule=residency.10", "--junit-xml=a & b.xml")
    result = conformance("--device=CPU:1", *selection, PYTEST_ADDOPTS="-k nothing")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("device: cpu:1 (") and result.stdout.endswith("PASSED\n")
    assert "skipped 2: the device lacks the capability 'mirrored_memory'" in result.stdout
    assert row(result, "residency") == (0, 0, 0, 2)
    xml = ElementTree.parse(tmp_path / "a & b.xml")
    devices = [each.get("value") for each in xml.iterfind(".//property[@name='device']")]
    assert devices == ["cpu:1"] * row(result, "occupancy")[0] != []
    assert len(xml.findall(".//testcase")) == sum(row(result, "total"))


def test_an_expected_failure_is_shown_with_its_reason(on_wrapped, tmp_path):
    result = on_wrapped("FillsWithOneByte", "--rule=copies.6", expect(tmp_path, f"{FILLS}[host]"))
    assert (result.returncode, row(result, "copies")[1:3]) == (1, (2, 1))
    assert "a <known> fault" in result.stdout
    result = on_wrapped("FillsWithOneByte", "--rule=copies.6", expect(tmp_path, FILLS))
    assert (result.returncode, row(result, "copies")[1:3]) == (0, (0, 3))


def test_an_unexpected_pass_fails(on_wrapped, tmp_path):
    result = on_wrapped("Sound", "--rule=copies.6", expect(tmp_path, FILLS))
    assert (result.returncode, row(result, "copies")[1]) == (1, 3)
    assert "XPASS" in result.stdout
    result = on_wrapped("Sound", "--rule=copies.6", expect(tmp_path, FILLS, migration="none"))
    assert result.returncode == 0


def test_a_skip_for_any_other_reason_fails(plug_in, conformance, site):
    (site / "shy.py").write_text(
        "import pytest, wrapped_adapters\n"
        "class Shy(wrapped_adapters.Sound):\n"
        "    def allocate(self, *request): pytest.skip('not today')\n"
    )
    plug_in(wrapped="shy:Shy")
    result = conformance("--adapter=wrapped", "--rule=usm.1")
    assert (result.returncode, row(result, "usm")) == (1, (0, 3, 0, 0))
    assert "not today" in result.stdout


def test_a_test_that_leaks_an_allocation_fails(python, tmp_path):
    (tmp_path / "conftest.py").write_text("from usmrt_conformance.conftest import new_context, q\n")
    (tmp_path / "test_leak.py").write_text("kept = []\ndef test(q): kept.append(q.zeros(1))\n")
    result = python("-m", "pytest", "test_leak.py", USMRT_DEVICE="cpu")
    assert result.returncode == 1
    assert "1 allocations outlived the test" in result.stdout


@pytest.mark.parametrize(
    ("selection", "verdict"),
    [("residency.10", "every test was skipped"), ("usm.99", "there is no rule usm.99")],
)
def test_a_run_that_shows_nothing_does_not_pass(conformance, selection, verdict):
    result = conformance("--device=cpu", "--rule", selection)
    assert result.returncode == 1
    assert result.stdout.endswith(f"FAILED: {verdict}\n")


def test_a_driver_that_ends_the_process_still_gets_a_report(on_wrapped, tmp_path):
    result = on_wrapped("EndsTheProcess", "--rule=copies.6", "--rule=usm.1", "--report=report.txt")
    assert (result.returncode, row(result, "usm")) == (1, (3, 0, 0, 0))
    report = (tmp_path / "report.txt").read_text()
    assert "FAILED: the suite did not finish: its process ended with status 70" in report
    assert "wrapped:0: " in report


def test_the_report_says_whether_atomics_are_lost_with_no_prefetch(on_wrapped, tmp_path):
    result = on_wrapped("LosesAtomics", "--rule=usm.1", "--report=report.txt", HSA_XNACK="1")
    assert result.returncode == 0, result.stdout + result.stderr
    report = (tmp_path / "report.txt").read_text()
    assert "no prefetch: ATOMICS WERE LOST: atomicAdd in 20 of 20 trials" in report
    assert "usmrt's prefetch: no atomic was lost" in report
    assert "HSA_XNACK=1" in report


def test_the_report_takes_no_managed_memory_where_it_is_forbidden(conformance, tmp_path):
    result = conformance("--device=cpu", "--rule=usm.1", "--report=report.txt", USMRT_MANAGED="0")
    assert result.returncode == 0, result.stdout + result.stderr
    report = (tmp_path / "report.txt").read_text()
    assert "managed memory: not measured" in report
    assert "pinned host memory: no atomic was lost" in report


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--device=cpu:9"], "known devices: .*cpu:0"),
        (["--adapter=cpu"], "no adapter 'cpu' is installed"),
        (["--device=cpu", "--require=mirrored_memory"], "lacks 'mirrored_memory'"),
        (["--device=cpu", "--migration=runtime"], "migration='runtime' needs"),
        (["--device=cpu", "--junit-xml=no/such/folder.xml"], "cannot write 'no/such/folder.xml'"),
        (["--device=cpu", "--expected-failures=absent.toml"], "cannot read .*absent.toml"),
        (["--device=cpu", "--expected-failures=known.toml"], "has a platform, a test, a reason"),
        (["--rule=usm.1] or [usm"], "a rule is a chapter and a number"),
        (["--chapter=memory"], "invalid choice"),
    ],
)
def test_bad_input_is_refused_before_any_test_runs(conformance, tmp_path, arguments, cause):
    expect(tmp_path, FILLS, reason=" ")
    result = conformance(*arguments)
    assert result.returncode in (1, 2)
    assert re.search(cause, result.stderr), result.stderr
    assert (result.stdout, "Traceback" in result.stderr) == ("", False)
