"""Test inputs that have the same bits on every machine and with every version of NumPy.

They come from SHAKE-128, integer arithmetic and divisions by powers of two, none of which rounds.
"""

import hashlib
import math

import numpy as np


def noise(seed, shape, dtype="uint8"):
    """Return integers from the type's whole range. Each `seed`, which is a string, gives other values."""
    dtype = np.dtype(dtype).newbyteorder("<")
    data = hashlib.shake_128(seed.encode()).digest(math.prod(shape) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape).copy()


def float_noise(seed, shape):
    """Return float32 values from 0 up to 1."""
    return noise(seed, shape, "uint16").astype(np.float32) / np.float32(65536)


def yuv_noise(size, subsampling=(2, 2), depth=8, shift=0):
    """Return the bytes of one planar or semi-planar YUV frame. Deep samples are shifted left by `shift` bits.

    Luma takes every code. Chroma is kept to the middle half, so that clipping hides few of the converted colours.
    """
    width, height = size
    chroma_samples = 2 * -(-width // subsampling[0]) * -(-height // subsampling[1])
    luma = noise("luma", (width * height,), "uint16") >> (16 - depth)
    chroma = (noise("chroma", (chroma_samples,), "uint16") >> (17 - depth)) + (1 << (depth - 2))
    return (np.concatenate([luma, chroma]) << shift).astype("u1" if depth == 8 else "<u2").view(np.uint8)


def camera_like(size):
    """Return the bytes of an NV12 frame with a grainy gradient below a flat band.

    Fast PNG chooses its run-length deflater for such a picture, and the band gives it long runs.
    """
    width, height = size
    rows, columns = np.indices((height * 3 // 2, width))
    frame = 64 + (columns + 2 * rows) * 128 // (width + 3 * height) + noise("grain", rows.shape) % 16
    frame[:8] = 90
    frame[height : height + 4] = 120
    return frame.astype(np.uint8).ravel()


def y4m(header, frames):
    """Return the bytes of a y4m file."""
    return f"YUV4MPEG2 {header}\n".encode() + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
