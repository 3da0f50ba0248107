"""Recognises the lines of FFmpeg's log which show that NVDEC, the GPU or its driver has failed."""

import re

# FFmpeg logs a line with this ending each time that it sets up NVDEC.
NVDEC_SETUP = "NVDEC capabilities:"

# Each row has a pattern in the log, the reason to tell the user, and whether the failure is permanent.
_FAILURES = (
    ("Cannot load libcuda", "no NVIDIA driver was found", True),
    (
        "Cannot load libnvcuvid",
        "the driver's libnvcuvid was not found. In a container, add video to NVIDIA_DRIVER_CAPABILITIES",
        True,
    ),
    ("Cannot load cu", "the NVIDIA driver is too old for this FFmpeg", True),
    ("CUDA_ERROR_(NO|INVALID)_DEVICE", "the GPU was not found. Check nvidia-smi and CUDA_VISIBLE_DEVICES", True),
    ("lacking required capabilities", "the GPU does not support the video's codec or bit depth", True),
    (r"Video \w+ \d+ not within range|Video macroblock count", "the frame size is outside the GPU's range", True),
    ("CUDA_ERROR_OUT_OF_MEMORY", "the GPU is out of memory", False),
    (r"CUDA_ERROR_\w{1,40}", "the driver reports {}", False),
    (
        "Failed setup for format cuda|No decoder surfaces left|[Hh]ardware accelerator failed|Failed to transfer data",
        'FFmpeg reports "{}"',
        False,
    ),
)
_ANY_FAILURE = re.compile("|".join(pattern for pattern, _, _ in _FAILURES))


class NvdecError(Exception):
    """NVDEC cannot deliver the next frame. The software decoder then takes over, and the reason becomes a note."""

    def __init__(self, reason: str, *, is_permanent: bool = False) -> None:
        super().__init__(reason)
        self.is_permanent = is_permanent  # True if every other stream of the same kind would fail too.


def check_nvdec_line(line: str, started: bool) -> None:
    """Raise NvdecError if this line says that the GPU or its driver has failed.

    Until the first frame has `started`, FFmpeg also prints the file's metadata, so only lines at the level `error`
    count. After that every line counts, because a message that lands inside another line has no level.
    """
    if (started or "[error]" in line) and _ANY_FAILURE.search(line):
        for pattern, reason, is_permanent in _FAILURES:
            if match := re.search(pattern, line):
                raise NvdecError(reason.format(match[0]), is_permanent=is_permanent)
