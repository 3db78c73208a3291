"""Reads the LLVM IR that the pinned Clang prints."""
