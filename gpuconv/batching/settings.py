"""The two digests by which a later batch tells whether an output was made with the settings that it would use.

Both are stored in the batch record, so neither may change for a request that an earlier release accepted. That is why
an option that is not given adds nothing to them. Every option enters both digests, unless `options/table.py` lists it
as an exemption.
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
from gpuconv.options.table import (
    DECLARATIONS,
    DEFAULT_QUALITY,
    DIGESTED_AS_RESOLVED,
    NO_EFFECT_ON_OUTPUT,
    Options,
    flag,
)
from gpuconv.planning.describe import colour_text, reading_json, settings_json


def digest(members: Mapping[str, Any]) -> str:
    kept = {name: value for name, value in members.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:16]


def given_flags(options: Options) -> dict[str, str | bool]:
    """Return the given options as text, for the first digest. A file is named without its folder, so it may move."""
    names = (name for name in DECLARATIONS if options.given(name) and name not in NO_EFFECT_ON_OUTPUT)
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


def resolved(job: Job, naming: tuple[int, str] | None) -> str:
    """Return the second digest, of the settings as they resolve for one input.

    Spelling out a default does not change it, and nor does an option that does not apply to this input.
    """
    spec, options = job.spec, job.options
    source = spec.source.as_reported
    planes = source.layout.planes
    as_given = {
        name: value if isinstance(value := getattr(options, name), int) else text
        for name, text in given_flags(options).items()
        if name not in DIGESTED_AS_RESOLVED
    }
    return digest(
        settings_json(spec)
        | reading_json(options)
        | as_given
        | {
            "codec": job.negotiation.codec,
            "crf": job.negotiation.crf,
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
    """Return the earlier flags that differ, as words in brackets, or "" if the flags show no difference."""

    def as_before(name: str) -> str:
        assert before is not None
        return f"{flag(name)} {before[name]}".removesuffix(" True") if name in before else f"no {flag(name)}"

    names = [] if before is None else [name for name in {**before, **now} if before.get(name) != now.get(name)]
    return f" ({listed(map(as_before, names), 'and')})" if names else ""
