"""Allocations, the conflicts between commands that use them, and where shared memory is."""
