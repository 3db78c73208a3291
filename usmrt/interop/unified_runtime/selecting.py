"""What the selector runs, as `selecting LOADER LINK`: makes LINK the shim that fits the loader."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from pathlib import Path

from ...errors import CompileError, Error
from .building import adapter_path
from .headers import Headers, find_headers


def headers_for(loader: Path) -> Headers:
    """Those that were installed with it, or else this Python environment's if they match it.

    The loader may be a library of its own, or a part of libsycl.
    """
    prefixes = (Path(os.path.realpath(loader.parent)).parent, loader.resolve().parent.parent)
    folders = [prefix / "include" for prefix in prefixes]
    for folder in folders:
        with contextlib.suppress(CompileError):
            return find_headers(folder)
    with contextlib.suppress(CompileError):
        headers, library = find_headers(), ctypes.CDLL(str(loader))
        if all(hasattr(library, slot.function) for slot in headers.slots()):
            return headers
    raise CompileError(
        f"the headers of the loader {str(loader)!r} are not in {str(folders[-1])!r}. They come "
        "with the package intel-sycl-rt of the same version."
    )


def main(loader: str, link: str) -> int:
    try:
        shim = adapter_path(headers_for(Path(loader)).include)
        partial = f"{link}.{os.getpid()}"
        os.symlink(shim, partial)
        os.replace(partial, link)
    except (Error, OSError) as error:
        print(f"usmrt: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
