"""The suite in the modes that a plain run on the CPU device does not reach."""

import pytest

pytestmark = pytest.mark.slow


def test_without_check_mode(conformance):
    result = conformance("--device=cpu", "--no-check", "--require=several_devices")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "migration: driver; check mode: off" in result.stdout


def test_with_managed_memory_forbidden(conformance):
    chapters = ("--chapter=usm", "--chapter=pointers", "--chapter=residency")
    result = conformance("--device=cpu", *chapters, USMRT_MANAGED="0")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "migration: none" in result.stdout


def test_with_no_graphs_managed_memory_host_atomics_or_peer_access(on_wrapped):
    chapters = ("--chapter=graphs", "--chapter=pointers", "--chapter=devices")
    result = on_wrapped("Modest", *chapters, "--rule=residency.9")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "lacks the capability 'shared_atomics'" in result.stdout


def test_with_the_limits_of_amds_runtime(on_wrapped):
    rules = ("copies.3", "lifetime.4", "residency.5", "residency.8", "graphs.1")
    result = on_wrapped("LikeAmd", *(f"--rule={rule}" for rule in rules))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "lacks the capability 'queued_transfers'" in result.stdout


def test_runtime_migration_on_a_stand_in_with_two_copies(conformance, plug_in, site):
    (site / "mirrored.py").write_text(
        "import stand_in\ndef make(): return stand_in.LateDevice(has_mirrors=True)\n"
    )
    plug_in(late="mirrored:make")
    rules = [f"--rule=residency.{number}" for number in (1, 3, 7, 9, 10)]
    result = conformance("--adapter=late", "--require=mirrored_memory", *rules)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "migration: runtime" in result.stdout
