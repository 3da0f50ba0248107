"""The CUDA backend. `driver` alone touches CuPy, and imports it only when a GPU is wanted."""
