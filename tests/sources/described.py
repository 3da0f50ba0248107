"""Helpers for the tests of what a source says about its colour."""

import struct
from contextlib import closing
from dataclasses import replace

import imagecodecs
import numpy as np

from gpuconv.backends.reference import component_view
from gpuconv.model.colour_space import PRIMARIES
from gpuconv.model.hdr import HdrMetadata
from gpuconv.options.table import Options
from gpuconv.sources.detect import open_source

RGB_PROFILE = bytes(imagecodecs.cms_profile("adobergb"))
GREY_PROFILE = bytes(imagecodecs.cms_profile("gray", gamma=1.0))
P3 = PRIMARIES[12]
P3_NUMBERS = [number for point in P3 for number in point]  # x and y of red, green, blue and white
HDR = HdrMetadata(600, 200, (*P3_NUMBERS, 4000.0, 0.005))
CONTENT_LIGHT = struct.pack(">HH", 600, 200)
MASTERING = struct.pack(">8H2I", 13250, 34500, 7500, 3000, 34000, 16000, 15635, 16450, 40_000_000, 50)  # green first
X265_HDR = "max-cll=600,200:master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(40000000,50)"


def decoded(path, warn=None, **options):
    """Return the frame format and the components of each frame, as the source delivers them."""
    warnings, frames = [], []
    with closing(open_source(path, Options.parse(options), warn or warnings.append)) as source:
        source.start()
        while info := source.next_frame_info():
            frame_format = info.frame_format
            frame = np.zeros(frame_format.layout.frame_bytes, np.uint8)
            assert source.read_into(frame.data)
            components = [component_view(frame, frame_format, part) for part in frame_format.format.components]
            frames.append((frame_format, components))
    assert frames and not warnings
    return frames


def samples_of(path):
    """Return the first frame as (height, width, channels). It must not be subsampled."""
    return np.dstack(decoded(path)[0][1])


def tags_of(path, **options):
    """Return the tags, which all frames must share."""
    (tags,) = {frame_format.tags for frame_format, _ in decoded(path, **options)}
    return tags


def space_of(path, **options):
    """Return the tags without those of YUV, and without the full range that RGB has anyway."""
    tags = tags_of(path, **options)
    return replace(tags, matrix=None, siting=None, range=tags.range if tags.range == "limited" else None)


def box(kind, content):
    return (8 + len(content)).to_bytes(4) + kind + content
