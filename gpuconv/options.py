"""Every option, declared once. The flags, the Python keywords and the reference page all come from here."""

import difflib
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from gpuconv import values
from gpuconv.errors import UsageError
from gpuconv.planning.colour import MATRICES, RANGES, SITINGS
from gpuconv.planning.filters import DEFAULT_FILTER, FILTERS
from gpuconv.planning.formats import READABLE, WRITABLE, Format
from gpuconv.planning.geometry import Resize, Size, check_limits
from gpuconv.planning.selection import Selection
from gpuconv.wording import listed

DEFAULT_ALPHA = 0.5


@dataclass(frozen=True)
class Declaration:
    group: str
    metavar: str | None  # None for a switch
    help: str
    parse: Callable[[object], object]


def _value(group: str, metavar: str, parse: Callable[[object], object], help: str) -> Any:
    return field(default=None, metadata={"declared": Declaration(group, metavar, help, parse)})


def _choice(group: str, names: Collection[str], help: str) -> Any:
    return _value(group, "NAME", values.choice(names), f"{listed(names)}. {help}")


def _format(group: str, allowed: tuple[Format, ...], help: str) -> Any:
    return _value(group, "FORMAT", values.pixel_format(allowed), f"{listed(row.name for row in allowed)}. {help}")


def _switch(group: str, help: str) -> Any:
    return field(default=False, metadata={"declared": Declaration(group, None, help, values.switch)})


@dataclass(frozen=True)
class Options:
    """Parsed options. None means not given: the default is settled where the source is known."""

    in_format: Format | None = _format("Raw input", READABLE, "Reads any file as raw. Default: from the name.")
    in_size: Size | None = _value("Raw input", "WxH", values.size, "Frame size. Default: from the name.")

    in_matrix: str | None = _choice("Input colour", MATRICES, "Default: the tag, else guessed from the size.")
    in_range: str | None = _choice("Input colour", RANGES, "Default: the tag, else limited.")
    in_siting: str | None = _choice("Input colour", SITINGS, "Where chroma sits. Default: the tag, else left.")

    as_stored: bool = _switch("Decoding", "Take the stored pixels: no turning upright, no aspect correction.")
    keep_going: bool = _switch("Decoding", "Accept a damaged input, with a warning.")

    frame: int | None = _value("Selection", "N", values.index, "That one frame, counted from 0.")
    frames: Selection | None = _value(
        "Selection", "START:STOP[:STEP]", values.frames, "As a Python slice. A bare N is the first N."
    )

    resize: Resize | None = _value("Resizing", "SIZE", values.resize, "WxH, or Wx, xH or P% to keep the shape.")
    filter: str | None = _choice("Resizing", FILTERS, f"Default: {DEFAULT_FILTER}.")
    chroma_filter: str | None = _choice("Resizing", FILTERS, "Default: bilinear, or --filter when resizing.")
    no_antialias: bool = _switch("Resizing", "Do not widen the filter when shrinking, as in OpenCV.")

    blend: tuple[int, int, int] | None = _value("Blend", "'#RRGGBB'", values.colour, "Mix every pixel with a colour.")
    alpha: float | None = _value("Blend", "A", values.share, f"The colour's share, 0 to 1. Default: {DEFAULT_ALPHA}.")

    format: Format | None = _format("Output pixels", WRITABLE, "Default: from the output's extension, else rgb.")

    device: str | None = _value(
        "Running", "DEVICE", values.device, "auto, cuda, cuda:N, cpu or reference. Default: GPUCONV_DEVICE, else auto."
    )
    threads: int | None = _value(
        "Running", "N", values.threads, "Threads for each stage. Default: one a core, and at most 8 to decode."
    )
    overwrite: bool = _switch("Running", "Replace existing output, and remove an earlier run's frames.")
    explain: bool = _switch("Running", "Print the plan, and write nothing.")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        parsed: dict[str, Any] = {}
        for name, value in given.items():
            if name not in DECLARATIONS:
                close = difflib.get_close_matches(name, DECLARATIONS, 1)
                raise UsageError(f"There is no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
            if value is not None:
                parsed[name] = _parse_one(flag(name), DECLARATIONS[name], value)
        if "device" not in parsed and (device := os.environ.get("GPUCONV_DEVICE")):
            parsed["device"] = _parse_one("GPUCONV_DEVICE", DECLARATIONS["device"], device)
        return cls(**parsed)

    def __post_init__(self) -> None:
        if self.frame is not None and self.frames is not None:
            raise UsageError("--frame and --frames both select frames. Give one of them.")
        if self.alpha is not None and self.blend is None:
            raise UsageError("--alpha is the share of a blend, and there is none. Add --blend '#RRGGBB'.")
        if self.in_size:
            check_limits(self.in_size, "--in-size", UsageError)

    @property
    def selection(self) -> Selection:
        return Selection(self.frame, self.frame + 1) if self.frame is not None else self.frames or Selection()


DECLARATIONS: dict[str, Declaration] = {option.name: option.metadata["declared"] for option in fields(Options)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parse_one(label: str, declaration: Declaration, value: object) -> object:
    try:
        return declaration.parse(value)
    except ValueError as expected:
        raise UsageError(f"{label} takes {expected}, not {value!r}.") from None
