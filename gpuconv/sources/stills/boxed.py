"""What the readers of AVIF and HEIF share: getting a flawed or cut file past a strict library."""

from abc import abstractmethod

from gpuconv.sources.stills import boxes
from gpuconv.sources.stills.decoded import ImageReader, zero_filled


class BoxedReader(ImageReader):
    def open(self) -> None:
        data = self.file.part(0)
        for size in boxes.declared_sizes(data):
            self.check_size(*size)
        self.length, missing = len(data), boxes.missing_bytes(data)  # what lies past `length` is made up
        self.data = boxes.with_true_length(zero_filled(data, missing))
        self.is_cut = missing > 0
        try:
            self.parse()
        except Exception:
            if (bare := boxes.without_metadata(self.data)) == self.data:
                raise
            self.data = bare
            self.parse()
            self.flawed("its EXIF or XMP is broken, and is left out")

    @abstractmethod
    def parse(self) -> None:
        """Give `data` to the library."""

    def damage_by_cut(self) -> str | None:
        """Return the damage, if the file ends before the data of the primary picture does."""
        if not self.is_cut:
            return None
        if any(end > self.length for _, _, end in self.primary_extents()):
            return "it ends early"
        self.flawed("it is shorter than its last box says")
        return None

    def primary_extents(self) -> list[tuple[int, int, int]]:
        """Return the item, the start and the end of each range that holds the primary picture or its alpha."""
        items = boxes.primary_items(self.data)
        return [extent for extent in boxes.extents(self.data) if extent[0] in items]
