"""From CMYK to RGB."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms


def rgb_of_inks(inks: NDArray[Any], profile: bytes | None) -> NDArray[Any]:
    """Convert 8-bit inks to sRGB by their profile. Without a usable one, each ink just takes away its colour."""
    image = Image.frombytes("CMYK", (inks.shape[1], inks.shape[0]), inks.tobytes())
    with suppress(ImageCms.PyCMSError):
        source, target = io.BytesIO(profile or b""), ImageCms.createProfile("sRGB")
        if converted := ImageCms.profileToProfile(image, source, target, outputMode="RGB"):
            return np.asarray(converted)
    return np.asarray(image.convert("RGB"))
