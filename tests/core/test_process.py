"""Imports, forks, exits and Ctrl-C, each in a process of its own."""

import pytest

from .support import KERNELS, run_python

START = """
import os, pathlib, signal, sys, threading, time
import numpy as np, usmrt
q = usmrt.Queue()
add = q.compile(pathlib.Path(sys.argv[1]))["add"]
a = q.zeros(1 << 16, np.uint32)
"""


def run(source, **environment):
    result = run_python(START + source, KERNELS, **environment)
    assert result.returncode == 0, result.stderr
    return result


def test_importing_starts_no_driver_and_no_thread():
    result = run_python(
        """
        import os, sys, numpy
        threads = len(os.listdir("/proc/self/task"))
        import usmrt
        print(len(os.listdir("/proc/self/task")) - threads)
        print([m for m in sys.modules if m.startswith(("cffi", "clang", "usmrt.adapters.hip"))])
        """
    )
    assert result.stdout == "0\n[]\n", result.stderr


def test_a_forked_child_gets_a_clear_error_and_the_parent_goes_on():
    result = run("""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
gate = threading.Event()
q.parallel_for(add, a.size, a, a.size, 1)
q.host_task(gate.wait)
event = q.parallel_for(add, a.size, a, a.size, 1)
if os.fork() == 0:
    signal.alarm(30)
    for attempt in (
        lambda: q.launch(add, 1, 1, a, 1, 1), q.wait, event.wait, lambda: event.done, a.numpy,
        lambda: q.malloc_shared(1, "u4"), usmrt.Queue, usmrt.Context, usmrt.devices,
    ):
        try:
            attempt()
        except usmrt.DeviceError as error:
            print("fork" in str(error) and "spawn" in str(error), end=" ", flush=True)
    q.context.close()
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]), end=" ")
gate.set()
print(a[0])
""")
    assert (result.stdout, result.stderr) == ("True " * 9 + "3 2\n", "")


def test_a_child_forked_before_any_device_was_opened_can_open_one():
    result = run_python("""
        import os, usmrt
        if os.fork() == 0:
            print(usmrt.Queue().zeros(2, "u1", "device").to_host(), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert result.stdout == "[0 0]\n", result.stderr


@pytest.mark.parametrize("ending", ["", "del a, q, add", "sys.exit()"])
def test_exit_finishes_queued_work_quietly(ending):
    result = run(f"""
view = a.numpy()
for _ in range(200):
    q.parallel_for(add, a.size, a, a.size, 1)
q.host_task(lambda: time.sleep(0.1))
q.parallel_for(add, a.size, a, a.size, 1)
q.host_task(lambda: print(view[-1]))
{ending}
""")
    assert (result.stdout, result.stderr) == ("201\n", "")


def test_an_error_that_nobody_waited_for_is_reported_at_exit():
    assert "ZeroDivisionError" in run("q.host_task(lambda: 1 / 0)").stderr


@pytest.mark.parametrize("wait", ["q.wait()", "event.wait()", "a.numpy()"])
def test_a_wait_releases_the_gil_and_yields_to_ctrl_c(wait):
    result = run(f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
poll = q.compile('''__global__ void poll(volatile int* flag, unsigned* a) {{
    for (long long i = 0; i < 20000000000ll / SLOWNESS && !*flag; ++i) {{}}
    a[0] = *flag;
}}''', options=["-DSLOWNESS=" + ("1" if q.device.platform == "cpu" else "2000")])["poll"]
flag = q.zeros(1, np.int32, "host")
release = flag.numpy()
event = q.launch(poll, 1, 1, flag, a)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted", event.done)
release[0] = 5
print(a[0])
""")
    assert result.stdout == "interrupted False\n5\n"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("USMRT_PREFETCH", "sometimes"),
        ("USMRT_CHECK", "maybe"),
        ("USMRT_MEMORY_LIMIT", "-3G"),
        ("USMRT_DEVICE", "abacus"),
    ],
)
def test_a_bad_setting_is_named(variable, value):
    result = run_python(
        """
        import usmrt
        try:
            usmrt.Queue()
        except usmrt.Error as error:
            print(error)
        """,
        **{variable: value},
    )
    assert repr(value) in result.stdout, result.stderr


@pytest.mark.slow
def test_a_million_launches_leave_memory_flat():
    result = run("""
def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096
def launch(count):
    for _ in range(count):
        q.launch(add, 1, 1, a, 1, 1)
    q.wait()
launch(100_000)
before = resident()
launch(1_000_000)
print(resident() - before < 2 << 20, a[0])
""")
    assert result.stdout == "True 1100000\n"
