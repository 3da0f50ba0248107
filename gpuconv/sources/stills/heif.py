"""HEIC. libheif joins a photo's tiles and turns it upright, whatever its EXIF says."""

import numpy as np
import pillow_heif

from gpuconv.sources.stills import headers
from gpuconv.sources.stills.decoded import Decoded, Reader, colour_tags, straightened


class HeifReader(Reader):
    def open(self) -> None:
        for size in headers.declared_sizes(self.file, self.kind):
            self.check_size(*size)
        self.file.seek(0)
        self._image = pillow_heif.open_heif(self.file, convert_hdr_to_8bit=False, hdr_to_16bit=False)

    def decode(self, page: int) -> Decoded:
        image, info = self._image, self._image.info
        self.check_size(*image.size)
        samples, depth = np.asarray(image), int(image.mode.partition(";")[2] or 8)
        if image.premultiplied_alpha:
            samples = straightened(samples, 2**depth - 1)
        codes = info.get("nclx_profile", {})
        tags = colour_tags(
            info.get("icc_profile"), codes.get("color_primaries", 0), codes.get("transfer_characteristics", 0)
        )
        return Decoded(samples, depth, tags, exif=info.get("exif"))
