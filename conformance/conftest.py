"""Fixtures, and the rules on skipping, expected failures and leaks."""

import contextlib
import functools
import os
from pathlib import Path

import pytest

import usmrt

from . import expected, gates, support, target
from .chapters import chapter_of

_HERE = Path(__file__).parent
_HAS_FAILED = pytest.StashKey[bool]()
_LACKS = "the device lacks the capability"

target.ask_for_two_cpu_devices()


@functools.cache
def _subject():
    """The device under test, its capabilities, and the failures that are expected of it."""
    device = usmrt.Device()
    migration = target.migration_for(device)
    failures = expected.read(expected.BUILT_IN)
    if path := os.environ.get(expected.FILE_VARIABLE):
        failures += expected.read(Path(path))
    failures = [failure for failure in failures if failure.applies_to(device.platform, migration)]
    return device, target.capabilities(device, migration), failures


def pytest_configure(config):
    config.addinivalue_line("markers", "rule(number): the rule of its chapter that a test holds")
    config.addinivalue_line("markers", "needs(*capabilities): skip on a device without them")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent != _HERE:
            continue
        chapter = chapter_of(item.path.name)
        if chapter == "language":
            item.add_marker(support.rule(1))
        if chapter == "language" or "k" in item.fixturenames:
            item.add_marker(support.needs("kernels"), append=False)
        cases = item.callspec.params if hasattr(item, "callspec") else {}
        if cases.get("hold_transfers") == "kernel" and cases.get("kind") != "device":
            item.add_marker(support.needs("queued_transfers"))
        rules = [
            f"{chapter}.{number}" for mark in item.iter_markers("rule") for number in mark.args
        ]
        item.user_properties += [("rule", rule) for rule in rules]
        item.extra_keyword_matches.update(f"[{name}]" for name in (chapter, *rules))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    device, capabilities, failures = _subject()
    for mark in item.iter_markers("needs"):
        for capability in mark.args:
            if capability not in capabilities:
                pytest.skip(f"{_LACKS} {capability!r}")
    item.user_properties.append(("device", device.selector))
    for failure in failures:
        if failure.covers(f"{item.path.name}::{item.name}"):
            item.add_marker(pytest.mark.xfail(reason=failure.reason, strict=True))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo is not None:
        item.stash[_HAS_FAILED] = True
    if report.skipped and not hasattr(report, "wasxfail") and _LACKS not in report.longrepr[2]:
        report.outcome = "failed"
        report.longrepr = f"a test may skip only through needs(): {report.longrepr[2]}"
    return report


@pytest.fixture
def new_context(request):
    """Makes contexts on the device under test. Each must end with no live allocation."""
    made = []

    def make(devices=None, **options):
        context = closing.enter_context(target.new_context(devices, **options))
        assert context.stats.live_allocations == 0
        made.append(context)
        return context

    with contextlib.ExitStack() as closing:
        yield make
        # A failure's traceback holds the test's arrays.
        if not request.node.stash.get(_HAS_FAILED, False):
            # A command that is still behind a host task keeps its arrays for a moment.
            gates.comes_true(lambda: not any(map(support.live_allocations, made)))
            leaked = sum(map(support.live_allocations, made))
            assert leaked == 0, f"{leaked} allocations outlived the test"


@pytest.fixture
def q(new_context):
    """An in-order queue in a fresh context."""
    return usmrt.Queue(context=new_context())


@pytest.fixture
def new_queue(q):
    """Makes more queues in the context of `q`."""
    return functools.partial(usmrt.Queue, context=q.context)


@pytest.fixture
def k(q):
    """The kernels of basics.hip. A test that takes them needs the capability "kernels"."""
    return support.load_basics(q)


@pytest.fixture(params=["task", pytest.param("kernel", marks=support.needs("kernels"))])
def hold(request, new_context):
    """`with hold(queue) as event:` keeps a command running on the queue, in each of two ways."""
    return _gate(request.param)


@pytest.fixture(params=["task", pytest.param("kernel", marks=support.needs("kernels"))])
def hold_transfers(request, new_context):
    """`hold`, for a test that queues a copy or a fill behind it.

    Behind a kernel that needs "queued_transfers", unless the test's `kind` is "device".
    """
    return _gate(request.param)


def _gate(way):
    if way == "task":
        return gates.task_gate
    return lambda queue: gates.kernel_gate(
        queue, queue.compile(support.source("basics"))["wait_for_flag"]
    )
