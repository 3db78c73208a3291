import os

os.environ.setdefault("USMRT_CPU_DEVICES", "2")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs: on tests that are borrowed from conformance/")
