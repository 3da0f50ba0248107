"""Runs the real CUDA backend, and the real kernel sources, on the host. It is a test rig, never a user's device."""
