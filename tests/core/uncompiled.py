"""Imported before usmrt, this runs the engine from its source, as where nothing was compiled."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path


class SourceFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("usmrt.") else None
        if spec is None or not (spec.origin or "").endswith(EXTENSION_SUFFIXES[0]):
            return None
        source = Path(spec.origin.removesuffix(EXTENSION_SUFFIXES[0]) + ".py")
        return spec_from_file_location(name, source) if source.exists() else None


assert "usmrt" not in sys.modules
sys.meta_path.insert(0, SourceFinder)
