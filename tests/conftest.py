import os

os.environ.setdefault("USMRT_CPU_DEVICES", "2")


def pytest_configure(config):
    for marker in ("needs", "rule"):
        config.addinivalue_line("markers", f"{marker}: on tests borrowed from conformance/")
