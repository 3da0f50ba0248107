"""Makes small inputs for a batch, and reads what a batch has written."""

import os
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from gpuconv.batching.record import NAME

COMMAND = [sys.executable, "-m", "gpuconv", "batch"]


def _noise(name, shape, seed):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return np.random.default_rng([zlib.crc32(os.fsencode(name)), seed]).integers(0, 256, shape, np.uint8)


def stills(*names, size=(16, 12), seed=0):
    """Write images of noise."""
    for name in names:
        kind = "JPEG" if name.lower().endswith("jpg") else "PNG"
        Image.fromarray(_noise(name, (*size[::-1], 3), seed)).save(name, kind)


def clips(*names, frames=3, size=(16, 12), seed=0):
    """Write videos of noise. They are y4m files, so FFmpeg is not needed."""
    for name in names:
        planes = _noise(name, (frames, size[0] * size[1] * 3 // 2), seed)
        head = f"YUV4MPEG2 W{size[0]} H{size[1]} F10:1 C420mpeg2\n".encode()
        Path(name).write_bytes(head + b"".join(b"FRAME\n" + frame.tobytes() for frame in planes))


def tree(folder):
    """Return the bytes of every file below a folder by its path, except for the batch record."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != NAME)
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(paths)}


def counts(report):
    """Return how many inputs were converted, were skipped and failed."""
    return report.converted, report.skipped, len(report.failed)
