"""Reads JPEG files: their pixels, their EXIF and their colour profile."""

from gpuconv.filetypes.exif import orientation_of
from gpuconv.model.colour import ColourTags
from gpuconv.sources.jpeg.picture import JpegPicture
from gpuconv.sources.jpeg.segments import Marker, labelled_contents
from gpuconv.sources.stills.colour_headers import jpeg_colour, jpeg_profile
from gpuconv.sources.stills.decoded import DecodedImage, cmyk_to_rgb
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
        profile = jpeg_profile(jpeg.segments, self.warn_of_flaw)
        exif = b"".join(labelled_contents(jpeg.segments, Marker.APP1, b"Exif\0\0"))
        xmp = b"".join(labelled_contents(jpeg.segments, Marker.APP1, b"http://ns.adobe.com/xap/1.0/\0"))
        tags = jpeg_colour(profile, exif)
        if len(jpeg.frame.sampling) == 4:  # Adobe stores CMYK inverted, and all other programs do the same.
            samples, tags = cmyk_to_rgb(~samples, profile), ColourTags()
        return DecodedImage(samples, 8, tags, orientation_of(exif, xmp), exif or None, damage)
