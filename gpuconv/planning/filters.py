"""The resampling filters, by name."""

# How far each reaches from the sampled point, in source samples, before antialiasing widens it.
KERNEL_RADII = {"bilinear": 1, "bicubic": 2, "bicubic-opencv": 2, "lanczos": 3}
FILTERS = ("nearest", *KERNEL_RADII, "area")
DEFAULT_FILTER = "bicubic"
