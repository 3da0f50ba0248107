"""JPEG, through imageio and Pillow."""

import imageio.v3

from gpuconv.backends.base import Bytes
from gpuconv.planning.picture import Picture

FULL_CHROMA_FROM = 90


def encode_jpeg(pixels: Bytes, picture: Picture, exif: bytes | None, *, quality: int) -> list[bytes]:
    """The file. `pixels` is one packed frame of rgb or gray."""
    image = pixels.reshape(picture.format.shape(picture.size))
    encoded: bytes = imageio.v3.imwrite(
        "<bytes>",
        image[..., 0] if picture.format.model == "gray" else image,
        plugin="pillow",
        extension=".jpg",
        is_batch=False,
        quality=quality,
        subsampling="4:4:4" if quality >= FULL_CHROMA_FROM else "4:2:0",
        icc_profile=picture.tags.icc_profile,
        exif=exif or b"",
    )
    return [encoded]
