"""HEIC. libheif joins a photo's tiles and turns it upright, whatever its EXIF says."""

import numpy as np
import pillow_heif

from gpuconv.sources.stills import boxes
from gpuconv.sources.stills.boxed import BoxedReader
from gpuconv.sources.stills.decoded import Decoded, colour_tags, straightened

# HEVC escapes every third zero byte, so only damage leaves so many. The decoder conceals it without a word.
_ZERO_RUN = bytes(8)


class HeifReader(BoxedReader):
    def parse(self) -> None:
        self._image = pillow_heif.open_heif(self.data, convert_hdr_to_8bit=False, hdr_to_16bit=False)

    def decode(self, page: int) -> Decoded:
        image, info = self._image, self._image.info
        self.check_size(*image.size)
        extents, hevc = self.primary_extents(), boxes.items_of_type(self.data, b"hvc1")
        damage = self.damage_by_cut()
        if any(item in hevc and self.data.find(_ZERO_RUN, start, end) >= 0 for item, start, end in extents):
            damage = damage or "a part of its coded data is zeros"
        samples, depth = np.asarray(image), info["bit_depth"]  # the mode calls any depth but 8 and 10 twelve bits
        if image.premultiplied_alpha:
            samples = straightened(samples, 2**depth - 1)
        if len(image) > 1 or boxes.first(self.data, b"moov"):
            self.warn(f"{self.name} holds more than one picture, and only its primary one is converted.")
        codes = info.get("nclx_profile", {})
        tags = colour_tags(
            info.get("icc_profile"), codes.get("color_primaries", 0), codes.get("transfer_characteristics", 0)
        )
        return Decoded(samples, depth, tags, exif=info.get("exif"), damage=damage)
