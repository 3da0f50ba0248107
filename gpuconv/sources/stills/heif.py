"""Reads HEIC files with libheif. It joins a photo's tiles, and turns the photo upright whatever its EXIF says."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray

from gpuconv.model.hdr import HDR_TRANSFERS
from gpuconv.sources.colour_tags import (
    Codes,
    codes_in_boxes,
    colour_tags,
    content_of,
    hdr_in_boxes,
    profile_in_boxes,
    with_hdr,
)
from gpuconv.sources.stills.bitstreams import hevc_codes, hevc_hdr
from gpuconv.sources.stills.decoded import DecodedImage, unpremultiply
from gpuconv.sources.stills.heif_container import HeifContainerReader, colour_items, first_box, items_of_type
from gpuconv.sources.stills.heif_properties import first_coded_picture, item_properties, with_property
from gpuconv.sources.stills.yuv import STILL_MATRICES, planes_to_rgb

# HEVC inserts an escape byte before any third zero byte, so only damage leaves such a run. The decoder conceals the
# damage without a message.
_ZERO_RUN = bytes(8)
# These codes say that the planes are G, B and R in full range, so libheif leaves their values as they are.
_NO_MATRIX = b"nclx" + struct.pack(">3HB", 1, 13, 0, 0x80)


class HeifReader(HeifContainerReader):
    """Reads the primary picture of a HEIF file."""

    def parse(self) -> None:
        self._image = _open(self.data)

    def decode(self, page: int) -> DecodedImage:
        image, info = self._image, self._image.info
        self.check_size(*image.size)
        extents, hevc_items = self.primary_extents(), items_of_type(self.data, b"hvc1")
        damage = self.truncation_damage()
        if any(item in hevc_items and self.data.find(_ZERO_RUN, start, end) >= 0 for item, start, end in extents):
            damage = damage or "a part of its coded data is zeros"
        # `image.mode` cannot give the depth: it says 12 bits for every depth other than 8 and 10.
        depth, properties = info["bit_depth"], item_properties(self.data, colour_items(self.data)[:2])
        configuration = content_of(properties, b"hvcC")
        codes = codes_in_boxes(properties) or hevc_codes(configuration) or Codes()
        samples = self._samples(codes, depth)
        if image.premultiplied_alpha:
            samples = unpremultiply(samples, 2**depth - 1)
        if len(image) > 1 or first_box(self.data, b"moov"):
            self.warn(f"{self.name} holds more than one picture, and only its primary one is converted.")
        tags = colour_tags(profile_in_boxes(properties), codes.primaries, codes.transfer)
        if tags.transfer in HDR_TRANSFERS.values():
            tags = with_hdr(tags, hdr_in_boxes(properties), hevc_hdr(configuration, first_coded_picture(self.data)))
        if not (codes.is_full_range or image.mode.startswith("RGB")):  # libheif gives grey as it is stored.
            tags = replace(tags, range="limited")
        return DecodedImage(samples, depth, tags, exif=info.get("exif"), damage=damage)

    def _samples(self, codes: Codes, depth: int) -> NDArray[Any]:
        """Return grey or RGB. libheif converts full range exactly, but not limited range, whose planes are taken."""
        is_colour = self._image.mode.startswith("RGB")
        if codes.is_full_range or not is_colour or codes.matrix not in STILL_MATRICES or depth not in (8, 10, 12):
            return np.asarray(self._image)
        v, y, u, *alpha = np.asarray(_open(with_property(self.data, b"colr", _NO_MATRIX))).transpose(2, 0, 1)
        return planes_to_rgb([y, u, v, *alpha], depth, codes)


def _open(data: bytes) -> pillow_heif.HeifFile:
    return pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
