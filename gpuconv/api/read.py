"""`gpuconv.read`, which gives the converted frames of an input one at a time."""

import os

from gpuconv.engine.reader import Reader


def read(input: str | os.PathLike[str], **options: object) -> Reader:
    """Iterate over the converted frames of a video, a picture, an array or a raw file.

    The keywords are the flags of `gpuconv convert`, with `_` for `-`. Frames are RGB unless `format` says otherwise,
    and are shaped as a `Converter`'s. A bad input or option is raised at once.

        for frame in gpuconv.read("clip.mp4", resize=(224, 224), layout="chw", dtype="float32"):
            frame.data, frame.index, frame.time
    """
    return Reader(input, **options)
