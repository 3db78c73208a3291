import os
from pathlib import Path

import pytest

from usmrt.adapters import hip
from usmrt.adapters.hip.platforms.amd.toolchain import Hiprtc
from usmrt.adapters.hip.platforms.nvidia.toolchain import Nvrtc


@pytest.fixture(scope="session")
def toolchain():
    """The CPU device's, in check mode, which compiles fastest."""
    return hip.load("cpu").toolchain(0, check=True)


@pytest.fixture(scope="session")
def vendor_folder():
    """Gives the folder of a part that `.ci/vendor` installs. In CI, a test fails without it."""

    def find(part):
        folder = Path(os.environ.get("USMRT_TEST_VENDOR", "/"), part)
        if not (folder / "complete").exists():
            is_ci = os.environ.get("CI", "").lower() == "true"
            (pytest.fail if is_ci else pytest.skip)(f'no {part} here: run eval "$(.ci/vendor)"')
        return folder

    return find


@pytest.fixture(scope="session")
def toolchain_for(vendor_folder, toolchain):
    def make(target):
        if target.startswith("sm_"):
            return Nvrtc(int(target[3:]), 13, str(vendor_folder("cuda") / "lib/libnvrtc.so.13"))
        if target.startswith("gfx"):
            return Hiprtc(target, str(vendor_folder("rocm") / "lib/libamdhip64.so.6"))
        return toolchain

    return make


@pytest.fixture(params=["cpu", "sm_90", "gfx90a"])
def each_toolchain(request, toolchain_for):
    return toolchain_for(request.param)


@pytest.fixture(scope="module", autouse=True)
def empty_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("USMRT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
