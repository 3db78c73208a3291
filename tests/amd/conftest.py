import os

# These need AMD's runtime on an emulated GPU. `.ci/amd` runs them on each machine.
collect_ignore = [] if os.environ.get("EMULATED_AMD_MACHINE") else ["emulated"]


def pytest_configure(config):
    config.addinivalue_line("markers", "machines(*names): the emulated machines that a test is for")
