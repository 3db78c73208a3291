"""Unified shared memory for HIP kernels."""
