"""The resampling filters, by name."""

# How far each reaches from the sampled point, in source samples, before antialiasing widens it.
KERNEL_RADII = {"bilinear": 1, "bicubic": 2, "bicubic-opencv": 2, "bicubic-ffmpeg": 2, "lanczos": 3, "lanczos4": 4}
# Those that options take. The other two are only recognised in what other code made.
FILTERS = ("nearest", "bilinear", "bicubic", "bicubic-opencv", "lanczos", "area")
DEFAULT_FILTER = "bicubic"

# What a warp takes, and the samples that each reads along an axis.
WARP_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4, "bicubic-opencv": 4}
KEYS_A = {"bicubic": -0.5, "bicubic-opencv": -0.75, "bicubic-ffmpeg": -0.6}
# These have negative weights, so their results can leave the range of their samples.
OVERSHOOTING = (*KEYS_A, "lanczos")
