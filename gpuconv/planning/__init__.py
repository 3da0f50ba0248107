"""From a request to what kernels need. Nothing here does I/O, and making a Spec imports no NumPy."""
