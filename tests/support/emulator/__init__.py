"""Runs the real CUDA backend, and the real kernel sources, on the host. It is only for tests."""
