"""The `usmrt conformance` command."""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path

import usmrt

from . import expected, report, results, runner, target
from .chapters import CHAPTERS


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    device = _device(options)
    variables = _variables(options, device)
    title = _checked_title(options, device)
    for path in filter(None, (options.junit_xml, options.report)):
        _write(path, b"")  # a path that cannot be written is better found now than afterwards
    print(title, flush=True)

    selected = [*options.chapter, *options.rule] or CHAPTERS
    with tempfile.TemporaryDirectory(prefix="usmrt-") as folder:
        junit_xml = Path(folder, "results.xml")
        status, log = runner.run_pytest(selected, junit_xml, variables, options.exit_first)
        outcomes = results.read(junit_xml) if junit_xml.exists() else []
        if options.junit_xml and junit_xml.exists():
            _write(options.junit_xml, junit_xml.read_bytes())

    problem = _problem(status, outcomes, device, options.rule)
    verdict = f"FAILED: {problem}" if problem else "PASSED"
    summary = "\n".join([*results.table(outcomes), *results.remarks(outcomes), verdict])
    print(summary, flush=True)
    if options.report:
        _write(options.report, report.compose(f"{title}\n{summary}", log, variables).encode())
        print(f"The report is in {options.report}")
    return 1 if problem else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="usmrt conformance", description="Holds a device to usmrt's specification."
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--device", help="a selector; by default USMRT_DEVICE, or the best device")
    which.add_argument("--adapter", metavar="NAME", help="the first device of a plug-in")
    add = parser.add_argument
    add("--chapter", action="append", default=[], choices=CHAPTERS, metavar="NAME",
        help=f"run only this chapter; may be repeated ({', '.join(CHAPTERS)})")  # fmt: skip
    add("--rule", action="append", default=[], type=_rule,
        help="run only this rule, such as usm.3; may be repeated")  # fmt: skip
    add("--migration", choices=("driver", "runtime", "none"), help="instead of the default")
    add("--no-check", action="store_true", help="leave check mode off where the device has it")
    add("--require", action="append", default=[], metavar="CAPABILITY",
        help="fail, and do not skip, if the device lacks it; may be repeated")  # fmt: skip
    add("--expected-failures", type=Path, metavar="FILE", help="known failures, with reasons")
    add("--exit-first", action="store_true", help="stop at the first failure")
    add("--junit-xml", type=Path, metavar="FILE", help="write the results as JUnit XML")
    add("--report", type=Path, metavar="FILE", help="write a report to send, with lost atomics")
    return parser


def _rule(text: str) -> str:
    match = re.fullmatch(r"([a-z]+)\.[0-9]+", text)
    if match is None or match[1] not in CHAPTERS:
        raise argparse.ArgumentTypeError(f"a rule is a chapter and a number, not {text!r}")
    return text


def _device(options: argparse.Namespace) -> usmrt.Device:
    target.ask_for_two_cpu_devices()
    if options.adapter is None:
        return usmrt.Device(options.device)
    installed = sorted(entry.name.lower() for entry in entry_points(group="usmrt.adapters"))
    if options.adapter.lower() not in installed:
        raise usmrt.DeviceError(
            f"no adapter {options.adapter!r} is installed; installed adapters: "
            f"{', '.join(installed) or 'none'}"
        )
    device = usmrt.Device(options.adapter)
    if device.platform != options.adapter.lower():
        raise usmrt.DeviceError(
            f"the entry point {options.adapter!r} gives an adapter named {device.platform!r}; "
            "the two names must agree"
        )
    return device


def _variables(options: argparse.Namespace, device: usmrt.Device) -> dict[str, str]:
    variables = {"USMRT_DEVICE": device.selector}
    if options.migration:
        variables[target.MIGRATION_VARIABLE] = options.migration
    if options.no_check:
        variables["USMRT_CHECK"] = "0"
    if options.expected_failures:
        expected.read(options.expected_failures)
        variables[expected.FILE_VARIABLE] = os.path.abspath(options.expected_failures)
    return variables


def _checked_title(options: argparse.Namespace, device: usmrt.Device) -> str:
    migration = target.migration_for(device, options.migration)
    capabilities = target.capabilities(device, migration)
    listed = ", ".join(sorted(capabilities)) or "none"
    for capability in options.require:
        if capability not in capabilities:
            raise usmrt.DeviceError(f"{device.selector} lacks {capability!r}; it has: {listed}")
    check = "on" if target.is_checked(device) and not options.no_check else "off"
    return (
        f"device: {device.selector} ({device.name})\n"
        f"migration: {migration}; check mode: {check}\n"
        f"capabilities: {listed}"
    )


def _problem(
    status: int, outcomes: Sequence[results.Result], device: usmrt.Device, rules: Sequence[str]
) -> str | None:
    """Why the run does not show that the device conforms."""
    failed = sum(result.outcome == results.FAILED for result in outcomes)
    if failed and status == 1:
        return f"{failed} of {len(outcomes)} tests failed"
    if failed or status not in (0, 5):  # 5 is pytest's status for an empty selection
        return f"the suite did not finish: its process ended with status {status}"
    if unknown := set(rules) - {rule for result in outcomes for rule in result.rules}:
        return f"there is no rule {', '.join(sorted(unknown))}"
    ran_on = {result.device for result in outcomes if result.outcome != results.SKIPPED}
    if not ran_on:
        return "every test was skipped"
    if ran_on != {device.selector}:
        return f"tests ran on {', '.join(sorted(ran_on))}, not on {device.selector}"
    return None


def _write(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise usmrt.ArgumentError(f"cannot write {str(path)!r}: {error.strerror}") from None
