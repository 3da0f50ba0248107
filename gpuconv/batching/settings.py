"""The digests by which a later run tells whether an output was made as it would make it.

They are stored, so neither may change for a request that an earlier release took. So what is empty is left out.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from gpuconv.engine.job import Job
from gpuconv.model.formats import PixelFormat
from gpuconv.model.geometry import Resize
from gpuconv.model.text import listed
from gpuconv.options.parsers import LayerArgument
from gpuconv.options.table import DECLARATIONS, DEFAULT_QUALITY, Options, flag
from gpuconv.planning.describe import colour_text, reading_json, settings_json

# Accepting damage changes no output that could be made without, and the decoders give the same frames.
_NO_SETTINGS = ("keep_going", "decoder", *(name for name, one in DECLARATIONS.items() if one.group == "Running"))
FILE_OPTIONS = ("blend", "mask", "weights", "overlay", "like")


def digest(members: Mapping[str, Any]) -> str:
    kept = {name: value for name, value in members.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:16]


def given_flags(options: Options) -> dict[str, str | bool]:
    """As text. A file goes by its bare name, so that it can move."""
    names = (name for name in DECLARATIONS if options.given(name) and name not in _NO_SETTINGS)
    return {name: getattr(options, name) is True or _text(name, getattr(options, name)) for name in names}


def _text(name: str, value: Any) -> str:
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
        return ",".join(_text(name, part) for part in value)
    return os.path.basename(value) if name == "like" else str(value)


def resolved(job: Job, naming: tuple[int, str] | None, flags: Mapping[str, Any]) -> str:
    """A default that is spelled out, or a flag that does not fit this input, makes no difference here."""
    spec, options = job.spec, job.options
    source = spec.source.as_reported
    planes = source.layout.planes
    return digest(
        settings_json(spec)
        | reading_json(options)
        | {name: flags.get(name) if options.given(name) else None for name in FILE_OPTIONS}
        | {name: getattr(options, name) for name in ("in_offset", "keep_exif", "codec", "crf", "no_audio")}
        | {name: getattr(options, name) for name in ("no_subtitles", "keep_metadata")}
        | {
            "source": [source.format.title, source.size, source.white, spec.colour.values],
            "planes": [source.layout.frame_bytes, *((plane.offset, plane.stride) for plane in planes)],
            "transform": spec.transform,
            "subsampling_filter": spec.subsampling_filter if spec.result.format.is_subsampled else None,
            "quality": options.quality != DEFAULT_QUALITY and options.quality,
            "small": options.png == "small",
            "sequence": options.number == "sequence",
            "pattern": naming,
        }
    )


def difference(before: Mapping[str, Any] | None, now: Mapping[str, Any]) -> str:
    """As a clause in brackets, or nothing if the flags do not show it."""

    def told(name: str) -> str:
        assert before is not None
        return f"{flag(name)} {before[name]}".removesuffix(" True") if name in before else f"no {flag(name)}"

    names = [] if before is None else [name for name in {**before, **now} if before.get(name) != now.get(name)]
    return f" ({listed(map(told, names), 'and')})" if names else ""
