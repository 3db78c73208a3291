"""Sharing memory, streams and code with other libraries."""
