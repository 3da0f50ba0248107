"""`gpuconv.read`, which gives the converted frames of an input one at a time."""

from gpuconv.engine.reader import Reader
from gpuconv.sources.memory import Input


def read(input: Input, **options: object) -> Reader:
    """Iterate over the converted frames of a video, a picture, an array or a raw file.

    `input` is a path, the bytes of a file, or a binary file object.

    The keywords are the flags of `gpuconv convert`, with `_` for `-`. Frames are RGB unless `format` says otherwise,
    and are shaped as a `Converter`'s. A bad input or option is raised at once.

        for frame in gpuconv.read("clip.mp4", resize=(224, 224), layout="chw", dtype="float32"):
            frame.data, frame.index, frame.time
    """
    return Reader(input, **options)
