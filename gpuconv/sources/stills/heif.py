"""Reads HEIC files with libheif. It joins a photo's tiles, and turns the photo upright whatever its EXIF says."""

import numpy as np
import pillow_heif

from gpuconv.sources.colour_tags import colour_tags
from gpuconv.sources.stills.decoded import DecodedImage, unpremultiply
from gpuconv.sources.stills.heif_container import HeifContainerReader, first_box, items_of_type

# HEVC inserts an escape byte before any third zero byte, so only damage leaves such a run. The decoder conceals the
# damage without a message.
_ZERO_RUN = bytes(8)


class HeifReader(HeifContainerReader):
    """Reads the primary picture of a HEIF file."""

    def parse(self) -> None:
        self._image = pillow_heif.open_heif(self.data, convert_hdr_to_8bit=False, hdr_to_16bit=False)

    def decode(self, page: int) -> DecodedImage:
        image, info = self._image, self._image.info
        self.check_size(*image.size)
        extents, hevc_items = self.primary_extents(), items_of_type(self.data, b"hvc1")
        damage = self.truncation_damage()
        if any(item in hevc_items and self.data.find(_ZERO_RUN, start, end) >= 0 for item, start, end in extents):
            damage = damage or "a part of its coded data is zeros"
        # `image.mode` cannot give the depth: it says 12 bits for every depth other than 8 and 10.
        samples, depth = np.asarray(image), info["bit_depth"]
        if image.premultiplied_alpha:
            samples = unpremultiply(samples, 2**depth - 1)
        if len(image) > 1 or first_box(self.data, b"moov"):
            self.warn(f"{self.name} holds more than one picture, and only its primary one is converted.")
        nclx = info.get("nclx_profile", {})
        primaries, transfer = nclx.get("color_primaries", 0), nclx.get("transfer_characteristics", 0)
        tags = colour_tags(info.get("icc_profile"), primaries, transfer)
        return DecodedImage(samples, depth, tags, exif=info.get("exif"), damage=damage)
