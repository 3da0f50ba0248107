"""The names and the parameters of the resampling filters."""

# How far each filter reaches from the sampled point, in source samples, before antialiasing widens it.
KERNEL_RADII = {"bilinear": 1, "bicubic": 2, "bicubic-opencv": 2, "bicubic-ffmpeg": 2, "lanczos": 3, "lanczos4": 4}
# The filters that the user can choose. "bicubic-ffmpeg" and "lanczos4" are not among them: gpuconv uses those two only
# to recognise them in the output of other programs.
FILTERS = ("nearest", "bilinear", "bicubic", "bicubic-opencv", "lanczos", "area")
DEFAULT_FILTER = "bicubic"

# The filters that a warp supports, and how many samples each reads along one axis.
WARP_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4, "bicubic-opencv": 4}
# The parameter `a` of Keys' cubic kernel, for each bicubic filter.
KEYS_A = {"bicubic": -0.5, "bicubic-opencv": -0.75, "bicubic-ffmpeg": -0.6}
# These filters have negative weights, so a result can lie outside the range of the samples that it is made from.
OVERSHOOTING_FILTERS = (*KEYS_A, "lanczos")
