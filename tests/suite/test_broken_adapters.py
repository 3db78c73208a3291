"""The suite fails each adapter that gets something wrong, at the rule that it breaks."""

from xml.etree import ElementTree

import pytest
from wrapped_adapters import BROKEN


@pytest.mark.parametrize(("adapter", "rule"), BROKEN.items())
@pytest.mark.slow
def test_a_broken_adapter_fails(on_wrapped, tmp_path, adapter, rule):
    result = on_wrapped(adapter, "--rule", rule, "--exit-first", "--junit-xml", "results.xml")
    assert result.returncode == 1, result.stdout + result.stderr
    assert f"FAILED {rule} " in result.stdout
    # In the body of a test, and by a check or a checked kernel: not by an accident of the wrapper.
    [failure] = ElementTree.parse(tmp_path / "results.xml").iter("failure")
    assert failure.get("message").startswith(("assert", "AssertionError", "usmrt.errors.KernelE"))


@pytest.mark.slow
def test_the_wrapper_alone_passes_all_those_rules(on_wrapped):
    result = on_wrapped("Sound", *(f"--rule={rule}" for rule in BROKEN.values()))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped " not in result.stdout
