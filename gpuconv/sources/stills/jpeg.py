"""Reads JPEG files: their pixels, their EXIF and their colour profile."""

from gpuconv.filetypes.exif import orientation_of
from gpuconv.sources.jpeg.picture import JpegPicture
from gpuconv.sources.jpeg.segments import Marker
from gpuconv.sources.stills.decoded import DecodedImage, cmyk_to_rgb, colour_tags
from gpuconv.sources.stills.reader import ImageReader


class JpegReader(ImageReader):
    """Reads an 8-bit JPEG file with one picture."""

    def open(self) -> None:
        self._jpeg = JpegPicture(self.file.read_at(0))
        self.check_size(self._jpeg.frame.width, self._jpeg.frame.height)

    def decode(self, page: int) -> DecodedImage:
        jpeg = self._jpeg
        samples, damage = jpeg.decode_and_check()
        if samples is None:
            samples = jpeg.decode_leniently()
        if not (damage or jpeg.has_end):
            self.warn_of_flaw("its end marker is missing")
        profile, exif = self._icc_profile(), b"".join(self._metadata(Marker.APP1, b"Exif\0\0"))
        if len(jpeg.frame.sampling) == 4:
            samples = cmyk_to_rgb(~samples, profile)  # Adobe stores CMYK inverted, and all other programs do the same.
        xmp = b"".join(self._metadata(Marker.APP1, b"http://ns.adobe.com/xap/1.0/\0"))
        return DecodedImage(samples, 8, colour_tags(profile), orientation_of(exif, xmp), exif or None, damage)

    def _metadata(self, marker: int, label: bytes) -> list[bytes]:
        """Return what follows the label, in each segment that has this marker and starts with this label."""
        contents = (segment.content for segment in self._jpeg.segments if segment.marker == marker)
        return [content[len(label) :] for content in contents if content.startswith(label)]

    def _icc_profile(self) -> bytes | None:
        """Join the parts of the profile. Each part starts with its own number and the number of parts."""
        parts = sorted(self._metadata(Marker.APP2, b"ICC_PROFILE\0"))
        if parts and int.from_bytes(parts[0][1:2]) != len(parts):
            self.warn_of_flaw("its colour profile is incomplete, and is left out")
            return None
        return b"".join(part[2:] for part in parts) or None
