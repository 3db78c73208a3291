"""Commands recorded once and replayed."""

from .capture import Capture
from .graph import Graph, Node
from .steps import Call

__all__ = ["Call", "Capture", "Graph", "Node"]
