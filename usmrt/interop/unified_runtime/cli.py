"""`usmrt ur-path`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .building import adapter_path, find_libpython


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="usmrt ur-path",
        description="Print the path to put in UR_ADAPTERS_FORCE_LOAD, building the adapter first "
        "if need be.",
    )
    parser.add_argument(
        "--include",
        metavar="FOLDER",
        help="the folder that holds unified-runtime/ur_api.h (default: this Python environment's)",
    )
    print(adapter_path(parser.parse_args(argv).include))
    if find_libpython() is None:
        print(
            f"usmrt: {sys.executable} has no shared libpython, so only Python programs can load "
            "this adapter",
            file=sys.stderr,
        )
    return 0
