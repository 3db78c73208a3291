"""Builds HIP C++ for the CPU device."""
