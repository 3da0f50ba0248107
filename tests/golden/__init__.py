"""Stored checksums of gpuconv's output. They show a drift that moves the CPU and CUDA together."""
