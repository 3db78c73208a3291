"""Kernels that never end, and faults that another signal handler would take."""

FAULTING = """
import ctypes, faulthandler, signal, usmrt
rig = Rig(False)
module = rig.compile("__global__ void k(int* a) { *a = 1; }")
def faults():
    try:
        module.run("k", 1, 1, 0)
    except usmrt.KernelError as error:
        return "null" in str(error)
module.run("k", 1, 1, rig.zeros(1))
"""


def test_a_fault_stays_an_error_under_later_handlers(run_python):
    script = """
for _ in range(20):
    faulthandler.enable()
    print(faults())
    faulthandler.disable()
    print(faults())
signal.signal(signal.SIGSEGV, lambda *_: None)
print(faults())
signal.signal(signal.SIGSEGV, signal.SIG_DFL)
print(faults())
"""
    assert run_python(FAULTING + script).split() == ["True"] * 42


def test_the_later_handler_still_gets_the_hosts_own_crash(run_python, tmp_path):
    script = f"""
import os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable(open({str(tmp_path / "report")!r}, "w"))
assert faults()
if (child := os.fork()) == 0:
    ctypes.string_at(0)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV)
"""
    assert run_python(FAULTING + script, PYTHONWARNINGS="ignore") == "True"
    assert (tmp_path / "report").read_text().count("Segmentation fault") == 1
