import pytest

from usmrt.adapters import hip


@pytest.fixture(scope="session")
def toolchain():
    """The CPU device's, in check mode, which compiles fastest."""
    return hip.load("cpu").toolchain(0, check=True)


@pytest.fixture(scope="module", autouse=True)
def empty_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("USMRT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
