"""The settings that all inputs of a batch share, and the two digests by which a later batch recognises them.

The options digest is of the options as they were given. It is known without opening any input. The settings digest is
of the values that the options resolve to for one input.

Both are stored in the batch record, so neither may change for a request that an earlier release accepted. That is why
an option that is not given adds nothing to them. Every option enters both digests, unless `options/table.py` lists it
as an exemption.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from gpuconv.batching.fingerprints import file_stamp
from gpuconv.model.colour_space import SRGB
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Resize
from gpuconv.options.parsers import LayerArgument
from gpuconv.options.table import (
    DECLARATIONS,
    DEFAULT_QUALITY,
    DIGESTED_AS_RESOLVED,
    FILE_OPTIONS,
    NO_EFFECT_ON_OUTPUT,
    Options,
)
from gpuconv.planning.describe import colour_text, reading_json, settings_json
from gpuconv.planning.jpeg_planes import choose_subsampling, subsampling_for_rgb
from gpuconv.sources.stills.listing import is_sequence, list_sequence, pattern_of

if TYPE_CHECKING:
    from gpuconv.engine.job import Job


@dataclass(frozen=True, eq=False)
class BatchSettings:
    """What all the inputs of a batch share. Its paths are absolute, because a worker has its own working folder."""

    root: str  # The folder that holds all the outputs and the record. It ends in a slash.
    options: Options
    flags: Mapping[str, Any]  # The given options as text.
    options_digest: str  # The digest of `flags`.
    # The files that the options name, such as an overlay. This maps each absolute path to the path that the user gave.
    option_files: Mapping[str, str]
    stamps: tuple[int, ...]  # The size and the modification time of each of those files.
    has_index: bool = False  # Whether --index is given, so that the frames of every output must be known.
    # A Dask worker caches a `Worker` for each pickled BatchSettings. This makes every batch's pickle different, so that
    # a batch never gets the `Worker` of another batch, which may have been stopped.
    token: str = field(default_factory=lambda: os.urandom(8).hex())

    @classmethod
    def create(cls, root: str, options: Options, *, has_index: bool = False) -> Self:
        """Return the settings for a template's root and the parsed options."""
        files: dict[str, str] = {}

        def absolute(value: Any) -> Any:
            if isinstance(value, str):
                files[path := os.path.join(os.getcwd(), value)] = value
                return path
            if isinstance(value, LayerArgument):
                return LayerArgument(absolute(value.source))
            return tuple(map(absolute, value)) if isinstance(value, tuple) else value

        with_absolute_paths = replace(options, **{name: absolute(getattr(options, name)) for name in FILE_OPTIONS})
        stamps = tuple(number for path, name in files.items() for number in _option_file_stamp(path, name))
        flags = _given_flags(options)
        root = os.path.join(os.getcwd(), root, "")
        return cls(root, with_absolute_paths, flags, _digest(flags), files, stamps, has_index)


def _option_file_stamp(path: str, name: str) -> tuple[int, int]:
    """Return a file's stamp. For a sequence of images, return the sum of their sizes and the latest of their times."""
    if not is_sequence(path):
        return file_stamp(path, name)
    images = map(str, list_sequence(path, pattern_of(path)))
    sizes, times = zip(*(file_stamp(image, image) for image in images), strict=True)
    return sum(sizes), max(times)


def _digest(values: Mapping[str, Any]) -> str:
    present = {name: value for name, value in values.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(present, sort_keys=True).encode()).hexdigest()[:16]


def _given_flags(options: Options) -> dict[str, str | bool]:
    """Return the given options as text, or as True for a switch. A file is named without its folder, so it may move."""
    names = (name for name in DECLARATIONS if options.given(name) and name not in NO_EFFECT_ON_OUTPUT)
    names = (name for name in names if name != "dtype" or options.result_dtype)  # An integer type changes nothing.
    return {name: getattr(options, name) is True or _value_text(name, getattr(options, name)) for name in names}


def _value_text(name: str, value: Any) -> str:
    if isinstance(value, LayerArgument):
        if isinstance(value.source, str):
            return os.path.basename(value.source)
        array = value.source
        return f"array:{hashlib.sha256(f'{array.shape}{array.dtype}'.encode() + array.tobytes()).hexdigest()[:16]}"
    if isinstance(value, PixelFormat):
        return value.name
    if isinstance(value, Resize):
        return f"{value.width or ''}x{value.height or ''}" if value.width or value.height else f"{value.scale * 100}%"
    if name in ("fill", "blend"):
        return colour_text(value)
    if type(value) is tuple:
        return ",".join(_value_text(name, part) for part in value)
    return os.path.basename(value) if name == "like" else str(value)


def settings_digest(job: Job, naming: tuple[int, str] | None, *, with_subsampling: bool = True) -> str:
    """Return the digest of the settings as they resolve for one input.

    Spelling out a default does not change it, and nor does an option that does not apply to this input. For a run of
    images, `naming` is the number of digits and the suffix of their names. Without `with_subsampling`, a JPEG is taken
    to be subsampled as for an RGB input, which is what release 0.1.0 did for every input.
    """
    spec, options = job.spec, job.options
    subsampling = choose_subsampling(spec, options) if job.negotiation.jpeg and with_subsampling else None
    source, spaces = spec.source.as_reported, spec.spaces
    # The spaces count only if the other values do not imply them, as those of a tone map to sRGB do.
    is_converted = spaces.converts and not (spec.tone_map_peak and spaces.result == SRGB)
    has_other_colours = is_converted or (spaces.is_overruled and bool(options.in_colorspace))
    as_given = {
        name: value if isinstance(value := getattr(options, name), int) else text
        for name, text in _given_flags(options).items()
        if name not in DIGESTED_AS_RESOLVED
    }
    resolved = {
        "codec": job.negotiation.codec,
        "crf": job.negotiation.crf,
        "source": [source.format.title, source.size, source.white, spec.colour.values],
        "planes": [source.layout.frame_bytes, *((plane.offset, plane.stride) for plane in source.layout.planes)],
        "colorspace": [spaces.source.name, spaces.result.name] if has_other_colours else None,
        "transform": spec.transform,
        "subsampling_filter": spec.subsampling_filter if spec.result.format.is_subsampled else None,
        "quality": options.quality != DEFAULT_QUALITY and options.quality,
        "subsampling": subsampling != subsampling_for_rgb(options) and subsampling,
        "lossless": job.negotiation.lossless,
        "small": options.png == "small",
        "sequence": options.number == "sequence",
        "pattern": naming,
    }
    return _digest(settings_json(spec) | reading_json(options) | as_given | resolved)
