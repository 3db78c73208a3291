"""Reduce, scan, sort and select, as commands of a queue."""

from .folding import reduce, scan
from .selecting import select
from .sorting import sort

__all__ = ["reduce", "scan", "select", "sort"]
