"""From a request to what kernels need. Nothing here does I/O, and only `taps` and `plan` import NumPy."""
