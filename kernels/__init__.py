"""Kernel sources: `common/` for both compilers, `cuda/` for NVRTC, `cpu/` for the extension."""
