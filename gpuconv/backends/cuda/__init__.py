"""The CUDA backend. CuPy is imported only when a GPU is wanted, by `driver`, and is reached through `gpu.Gpu`."""
