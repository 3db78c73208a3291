"""The front end: reads signatures and layouts from source, compiles it, and caches the result.

Only `parsing` and the modules that import it load libclang, and only on a cache miss.
"""

from .building import build, describe_struct, instantiate
from .result import Build
from .source import Source

__all__ = ["Build", "Source", "build", "describe_struct", "instantiate"]
