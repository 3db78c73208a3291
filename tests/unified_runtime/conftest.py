import contextlib
import ctypes
import importlib.util
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from usmrt.interop.unified_runtime import adapter_path

from .client import LOADER, Client, Session

HERE = Path(__file__).parent


def missing(message):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(message)
    pytest.skip(message)


@pytest.fixture(scope="session", autouse=True)
def adapter():
    if not (LOADER.exists() and importlib.util.find_spec("dpctl")):
        missing("dpctl and the Unified Runtime loader are not installed: run .ci/unified-runtime")
    return adapter_path()


@pytest.fixture(scope="session")
def run(adapter):
    """Runs a client in a process of its own, with the adapter loaded."""

    def run_client(*command, **variables):
        inherited = {key: value for key, value in os.environ.items() if key != "USMRT_CHECK"}
        environment = {**inherited, "UR_ADAPTERS_FORCE_LOAD": adapter, **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)

    return run_client


@pytest.fixture(scope="session")
def run_python(run):
    def run_script(script, **variables):
        result = run(sys.executable, "-c", script, **variables)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run_script


@pytest.fixture(scope="session")
def ur(adapter):
    return Client()


@pytest.fixture
def open_session(ur, monkeypatch):
    sessions = []

    def open_one(**variables):
        with monkeypatch.context() as patch:
            for name, value in {
                "USMRT_CHECK": "0",
                "USMRT_PREFETCH": "needed",
                **variables,
            }.items():
                patch.setenv(name, value)
            sessions.append(Session(ur))
        return sessions[-1]

    yield open_one
    for each in sessions:
        each.close()


@pytest.fixture
def session(open_session):
    return open_session()


@pytest.fixture(scope="session")
def source():
    return (HERE / "kernels.hip").read_text()


@pytest.fixture
def program(session, source):
    return session.built(source)


@pytest.fixture
def gate(session):
    """Holds a queue behind a host task for a `with` block, and gives the task's event."""
    tasks = []

    @contextlib.contextmanager
    def hold(queue=None, then=lambda: None):
        opened = threading.Event()
        tasks.append(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: opened.wait() and then()))
        try:
            yield session.enqueue("HostTaskExp", tasks[-1], None, None, queue=queue)
        finally:
            opened.set()

    yield hold
    session.close()  # before the tasks' code is freed
    session.owned.clear()
