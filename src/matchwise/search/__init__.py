"""Compiled kernels on arrays: exact neighbours and assignment."""
