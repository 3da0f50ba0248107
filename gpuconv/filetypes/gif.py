"""Encodes GIF stills and animations. Pillow does the LZW compression.

A frame draws only the pixels that have changed, with a palette that is made for them. Still areas are left alone, so
they do not flicker, and an animation is not limited to 256 colours in all. Colours are words, as in `quantising.py`,
and a transparent pixel is 0.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gpuconv.filetypes import quantising
from gpuconv.filetypes.animation import AnimationEncoder, Area, area_around
from gpuconv.filetypes.converted import Pieces
from gpuconv.filetypes.quantising import Colours, channels_of, few_colours, squared_distances
from gpuconv.model.buffers import Bytes
from gpuconv.model.frames import FrameFormat

_TABLE_SIZE = 256
_MAX_COLOURS = _TABLE_SIZE - 1  # The index after the last colour stands for a pixel that the frame does not draw.
_MIN_OPAQUE_ALPHA = 128
_NOISE = 3 * 3**2  # Up to this squared distance, a change of colour counts as noise. It is 3 steps in each channel.
_KEEP, _CLEAR = 1, 2  # These disposal methods say what happens to a frame's area when its time is over.
_LOOP_FOR_EVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\0\0\0"


def encode_gif(samples: Bytes, frame_format: FrameFormat) -> Pieces:
    """Return a GIF still."""
    encoder = AnimatedGif(frame_format)
    return [encoder.header(0).removesuffix(_LOOP_FOR_EVER), *encoder.add(samples, 0)(), *encoder.end()]


@dataclass
class _Frame:
    """A frame that is ready to be compressed."""

    indices: Bytes  # for the whole canvas
    palette: Colours
    area: Area  # the part that is stored
    delay: int
    has_transparency: bool
    disposal: int = _KEEP

    def clear_afterwards(self, pixels: NDArray[np.bool_]) -> None:
        """Make the frame clear its area when its time is over, and enlarge that area to hold these pixels."""
        covered = pixels.copy()
        covered[self.area] = True
        self.area, self.disposal, self.has_transparency = area_around(covered), _CLEAR, True
        if len(self.palette) == _TABLE_SIZE:
            # Some decoders clear to transparent only if the frame has an index for that. So the two most similar
            # colours become one.
            first, second = np.triu_indices(_TABLE_SIZE, 1)
            pair = squared_distances(self.palette[first], self.palette[second]).argmin()
            new_indices = np.insert(np.arange(_MAX_COLOURS, dtype=np.uint8), second[pair], first[pair])
            self.indices, self.palette = new_indices[self.indices], np.delete(self.palette, second[pair])

    def encode(self) -> Pieces:
        indices, (rows, columns) = self.indices[self.area], self.area
        bits = max(1, (len(self.palette) + self.has_transparency - 1).bit_length())
        flags, transparent_index = self.disposal << 2 | self.has_transparency, len(self.palette) % _TABLE_SIZE
        return [
            b"!\xf9\x04" + struct.pack("<BHBx", flags, self.delay, transparent_index),
            b"," + struct.pack("<4HB", columns.start, rows.start, *indices.shape[::-1], 0x80 | bits - 1),
            channels_of(self.palette)[:, :3].tobytes().ljust(3 << bits, b"\0"),
            b"\x08" + Image.fromarray(indices).tobytes("gif", "L") + b"\0",
        ]


class AnimatedGif(AnimationEncoder):
    """Follows what a viewer shows, and draws what differs from that."""

    ticks_per_second, min_delay, max_delay = 100, 2, 2**16 - 1

    def __init__(self, frame_format: FrameFormat) -> None:
        self._size, self._has_alpha = frame_format.size, frame_format.format.has_alpha
        self._shown: Colours = np.zeros(self._size[::-1], np.uint32)
        self._meant = self._shown.copy()  # the true colours that the pixels of `_shown` stand for
        self._palette: Colours | None = None  # the latest one that was not exact
        # A frame waits for the next one, because a pixel can become transparent only if the frame before clears it.
        self._waiting: _Frame | None = None

    def header(self, length: int) -> bytes:
        return b"GIF89a" + struct.pack("<2HB2x", *self._size, 0x70) + _LOOP_FOR_EVER  # 8 bits, and no global palette

    def add(self, samples: Bytes, delay: int) -> Callable[[], Pieces]:
        return partial(self._add, samples, delay)

    def end(self) -> Pieces:
        assert self._waiting
        return [*self._waiting.encode(), b";"]

    def _add(self, samples: Bytes, delay: int) -> Pieces:
        """Draw a frame, and return the encoded frame before it."""
        target, previous = self._without_noise(_colours_of(samples)), self._waiting
        if previous and (vanishing := (target == 0) & (self._shown != 0)).any():
            previous.clear_afterwards(vanishing)
            self._shown[previous.area] = 0
        indices, palette = self._draw(target)
        area = area_around(indices < len(palette) if previous else np.ones_like(indices))
        # Pillow takes the first frame's word for whether the whole animation has transparency.
        has_transparency = len(palette) < _TABLE_SIZE and bool(previous or self._has_alpha)
        self._waiting = _Frame(indices, palette, area, delay, has_transparency)
        return previous.encode() if previous else []

    def _without_noise(self, picture: Colours) -> Colours:
        """Return the colours to aim for. A pixel that has hardly changed keeps the colour that it is shown in."""
        if few_colours(picture, _TABLE_SIZE) is not None:
            self._meant = picture
            return picture
        is_changed = picture != self._meant
        if few_colours(changed := picture[is_changed], _MAX_COLOURS) is None:
            is_changed[is_changed.copy()] = squared_distances(changed, self._meant[is_changed]) > _NOISE
        self._meant = np.where(is_changed, picture, self._meant)
        return np.where(is_changed, picture, self._shown)

    def _draw(self, target: Colours) -> tuple[Bytes, Colours]:
        """Bring `_shown` close to `target`. Return the indices and the palette of the frame that does so."""
        is_drawn = target != self._shown
        colours = target[is_drawn]
        if (palette := few_colours(colours, _MAX_COLOURS)) is not None:
            drawn = quantising.indices_in(palette, colours)
        elif target.all() and (palette := few_colours(target, _TABLE_SIZE)) is not None:
            self._shown = target.copy()
            return quantising.indices_in(palette, target), palette
        else:
            drawn, palette = self._quantise(target, is_drawn)
            is_closer = squared_distances(colours, palette[drawn]) < squared_distances(colours, self._shown[is_drawn])
            is_closer |= self._shown[is_drawn] == 0
            is_drawn[is_drawn.copy()], drawn = is_closer, drawn[is_closer]
        indices = np.full(target.shape, len(palette), np.uint8)
        indices[is_drawn], self._shown[is_drawn] = drawn, palette[drawn]
        return indices, palette

    def _quantise(self, target: Colours, is_drawn: NDArray[np.bool_]) -> tuple[Bytes, Colours]:
        """Return an index for each pixel that is drawn, and the palette.

        In a smooth area that changes slowly, each frame draws only scattered pixels. So the palette and the dithering
        take in the pixels around them too.
        """
        area = area_around(is_drawn)
        picture, is_drawn = self._meant[area], is_drawn[area]
        # Still pixels that were cleared must be drawn again. With the same palette, they can keep their colours.
        earlier = self._palette if self._waiting and self._waiting.disposal == _CLEAR else None
        colours = np.concatenate([picture[is_drawn], picture[picture != 0]])
        self._palette = palette = quantising.choose_palette(colours, _MAX_COLOURS, earlier)
        if palette is earlier:
            picture = np.where(is_drawn, target[area], picture)
        return quantising.dither(np.where(picture, picture, palette[0]), palette)[is_drawn], palette


def _colours_of(samples: Bytes) -> Colours:
    """Return grey, RGB or RGBA samples as words. A pixel is either opaque or transparent."""
    image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    words = np.asarray(image.convert("RGBA")).view(np.uint32)[..., 0]
    return np.where(words >> 24 >= _MIN_OPAQUE_ALPHA, words | np.uint32(0xFF000000), np.uint32(0))
