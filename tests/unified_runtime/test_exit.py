"""SYCL frees a host task's captures on its own thread, after the wait for the task has ended."""

import subprocess
import sys
from pathlib import Path

# As SYCL's workers do, they catch everything, and are joined by a static destructor.
WORKER = """
#include <atomic>
#include <thread>

static struct Workers {
    std::atomic<bool> are_stopping;
    std::atomic<int> calls;
    std::thread threads[8];
    ~Workers() {
        are_stopping = true;
        for (auto& each : threads) each.join();
    }
} workers;

extern "C" void keep_calling(int (*function)(void*), void* handle) {
    for (auto& each : workers.threads) {
        each = std::thread([=] {
            for (; !workers.are_stopping; ++workers.calls) {
                try { function(handle); } catch (...) {}
                std::this_thread::yield();
            }
        });
    }
    while (workers.calls < 1000) std::this_thread::yield();
}
"""

SCRIPT = """
import atexit, ctypes, sys, threading

def call_from_a_thread():
    asked.set()
    print(thread_said.wait(20) and answers[-1])

def answer():
    asked.wait()
    answers.append(ur.number("QueueGetInfo", session.queue, "queue_info.REFERENCE_COUNT"))
    thread_said.set()

asked, thread_said, answers = threading.Event(), threading.Event(), []
atexit.register(call_from_a_thread)  # before the adapter starts, so it runs after the adapter's
sys.path.insert(0, sys.argv[1])
from unified_runtime.client import LOADER, Client, Session

ur = Client()
session = Session(ur)
threading.Thread(target=answer, daemon=True).start()
flush = ctypes.CDLL(str(LOADER)).urQueueFlush
ctypes.CDLL(sys.argv[2]).keep_calling(flush, ctypes.c_uint64(session.queue))
"""


def test_python_exits_while_a_clients_thread_is_in_the_adapter(run, tmp_path):
    library = tmp_path / "worker.so"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", "-pthread", "-xc++", "-", "-o", library]
    subprocess.run(command, input=WORKER, text=True, check=True)
    result = run(sys.executable, "-c", SCRIPT, Path(__file__).parents[1], library)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")
