import os
import signal

os.environ.setdefault("USMRT_CPU_DEVICES", "2")
# A job that a script starts in the background ignores Ctrl-C, which several tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    for marker in ("needs", "rule"):
        config.addinivalue_line("markers", f"{marker}: on tests borrowed from conformance/")
