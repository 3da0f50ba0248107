"""`gpuconv.Converter`, which converts frames in memory."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from operator import index
from typing import Any

import numpy as np

from gpuconv.backends import views
from gpuconv.backends.reference import component_view
from gpuconv.backends.reference.backend import convert_frame
from gpuconv.backends.reference.packing import blocks_of
from gpuconv.backends.views import Array, layout_of
from gpuconv.engine.array_call import ArrayCall
from gpuconv.engine.array_frames import (
    ArrayFrames,
    component_at,
    find_flat_planes,
    find_frames,
    find_planes,
    lacks_last_byte,
    result_places,
)
from gpuconv.engine.call_cache import CallCache
from gpuconv.engine.public_calls import enough_memory
from gpuconv.errors import ConversionWarning, UsageError
from gpuconv.model.frames import FrameFormat, LayerInfo
from gpuconv.model.geometry import Box
from gpuconv.options.table import Options, parse_value, refuse
from gpuconv.planning.applicability import inapplicable_options
from gpuconv.planning.describe import warnings_of
from gpuconv.planning.explain import plan_text
from gpuconv.planning.framing import Framing
from gpuconv.planning.passes import FramePlan
from gpuconv.planning.plan import build_plan
from gpuconv.planning.raw_layout import raw_frame_format
from gpuconv.planning.sampling import plan_warp
from gpuconv.planning.spec import Spec, build_spec

MAX_CACHED_CROPS = 16
MAX_CACHED_LAYOUTS = 8


class Converter:
    """A conversion that is planned once, and then called on frames in memory.

    The keywords are the flags of `gpuconv convert`, with `_` for `-`; `in_format` and `in_size` are required.
    `blend`, `mask`, `weights` and `overlay` take a still's name or a NumPy array, which is copied.

        to_rgb = gpuconv.Converter(in_format="nv12", in_size=(1920, 1080), format="rgb")
        rgb = to_rgb(buffer)

    Threads may share one, and it can be pickled or inherited by a forked process.
    """

    @enough_memory()
    def __init__(self, **options: object) -> None:
        parsed = Options.parse(options)
        inapplicable = [*parsed.given_in("Input time", "Decoding", "Selection", "Encoding"), "overwrite", "explain"]
        # --tile comes first, because it implies a --count that the caller did not give.
        parsed.refuse(["tile", *inapplicable], "applies to files, but a converter works on arrays. Leave it out.")
        if not (parsed.in_format and parsed.in_size):
            raise UsageError('A converter needs in_format and in_size, such as in_format="nv12", in_size=(1920, 1080).')
        if options.get("device") is None:
            parsed = replace(parsed, device=None)  # GPUCONV_DEVICE must not apply to arrays that are on a GPU.
        messages: list[str] = []
        layers: dict[str, LayerInfo] = {}
        if parsed.pictures:
            from gpuconv.sources.layers import still_layers

            layers = still_layers(parsed, messages.append)
        assert parsed.in_format and parsed.in_size
        self.__setstate__((raw_frame_format(parsed.in_format, parsed.in_size, parsed), parsed, layers))
        refuse(inapplicable_options(self._plan.spec, parsed))
        for message in messages + warnings_of(self._plan.spec):
            warnings.warn(message, ConversionWarning, stacklevel=3)

    def __getstate__(self) -> tuple[FrameFormat, Options, dict[str, LayerInfo]]:
        return self._frame_format, self._options, self._layers

    def __setstate__(self, state: tuple[FrameFormat, Options, dict[str, LayerInfo]]) -> None:
        self._frame_format, self._options, self._layers = state
        self._plan = build_plan(build_spec(*state))
        self._cropped = lru_cache(MAX_CACHED_CROPS)(partial(_plan_cropped, *state))
        self._frames_in = lru_cache(MAX_CACHED_LAYOUTS)(partial(find_frames, self._frame_format))
        self._planes_in = lru_cache(MAX_CACHED_LAYOUTS)(partial(find_planes, self._frame_format))
        self._places_in = lru_cache(MAX_CACHED_LAYOUTS)(result_places)
        self._cache = CallCache()

    @enough_memory()
    def __call__(
        self,
        frame: Any,
        out: Any = None,
        *,
        warp: Any = None,
        crop: Any = None,
        row_strides: Sequence[int] | None = None,
        pixel_strides: Sequence[int] | None = None,
    ) -> Any:
        """Convert a frame, or a batch of them along a leading axis.

        `frame` is a flat buffer, an `(h, w, c)` or `(c, h, w)` array of RGB, or a tuple of plane arrays, with any
        strides. The result has `shape` and `dtype`, after any batch axis. Host arrays give a NumPy array; CuPy,
        PyTorch and JAX arrays on a GPU give a CuPy array, queued on CuPy's current stream. Given `out`, it fills
        that and returns it.

        A converter that was made with `warp` or `crop` takes a new one here, for this call alone.

        With `row_strides`, `frame` is a tuple of flat buffers, such as the Y, U and V of Android's YUV_420_888. The
        strides are in bytes, with one for each buffer. `pixel_strides` are 1 by default.
        """
        strides = None if row_strides is None and pixel_strides is None else _strides(frame, row_strides, pixel_strides)
        is_planes, key = isinstance(frame, tuple | list) and bool(frame), None
        if warp is None and (crop is None or type(crop) in (tuple, str)):
            settings = is_planes, None if crop is None else repr(crop), strides
            result, key = self._cache.attempt(settings, frame if is_planes else (frame,), out)
            if result is not None:
                return result
        plan, framing = self._plan_for(warp, crop)
        inputs = {f"plane {number}": plane for number, plane in enumerate(frame)} if is_planes else {"the frame": frame}
        call = ArrayCall(inputs, out, self._options.device, self._options.threads)
        if strides:
            located = find_flat_planes(self._frame_format, [*map(layout_of, call.inputs)], *strides)
        else:
            located = self._planes_in(tuple(map(layout_of, call.inputs))) if is_planes else self._find_frames(call)

        output, frames = plan.spec.result, math.prod(located.leading)
        result = call.result(
            located.leading + output.shape, output.format.dtype, contiguous_axes=int(len(output.shape) == 1)
        )
        if call.backend.name == "reference":
            _convert_with_reference(replace(plan.spec, framing=framing), call.inputs, located, result)
        elif frames:
            buffers = ("result", self._places_in(plan, layout_of(result), located.leading)), ("source", located.places)
            call_warp = None if warp is None else plan_warp(framing)
            call.run(plan, buffers, [result, *call.inputs], frames, call_warp, has_frame_axis=bool(located.leading))
            self._cache.store(key, call.cached)
        return call.finish(result)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one converted frame: `(h, w, c)`, `(c, h, w)` or `(1, h, w, 4)` by layout, and flat for YUV."""
        return self._plan.spec.result.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type of a converted frame."""
        return np.dtype(self._plan.spec.result.format.dtype)

    @property
    def size(self) -> tuple[int, int]:
        """The output's width and height."""
        return self._plan.spec.result.size

    @property
    def plan(self) -> str:
        """What each call does, as `--explain` prints it."""
        return plan_text(self._plan)

    @property
    def transform(self) -> list[list[float]]:
        """The 3x3 matrix from the source to the output, with pixel edges at whole numbers."""
        return self._plan.spec.transform

    def transform_for(self, *, warp: Any = None, crop: Any = None) -> list[list[float]]:
        """Return the `transform` of a call with this `warp` or `crop`."""
        return self._plan_for(warp, crop)[1].transform

    def _plan_for(self, warp: Any, crop: Any) -> tuple[FramePlan, Framing]:
        for name, value in (("warp", warp), ("crop", crop)):
            if value is not None and not self._options.given(name):
                raise UsageError(f"This converter has no {name}. Make it with one, which each call can then replace.")
        plan = self._plan if crop is None else self._cropped(parse_value("crop", crop))
        if warp is None:
            return plan, plan.spec.framing
        return plan, plan.spec.framing.with_warp(parse_value("warp", warp), self._options.warp_inverse)

    def _find_frames(self, call: ArrayCall) -> ArrayFrames:
        """Find the frames in a call's only input. Replace the input with a copy if it cannot be read in place."""
        offset, unit = self._options.in_offset or 0, self._frame_format.format.sample_bytes
        if offset % unit:
            raise UsageError(f"in_offset {offset} is inside a {unit}-byte sample. Slice the buffer instead.")
        if lacks_last_byte(self._frame_format, layout_of(call.inputs[0]), offset):
            call.inputs[0] = call.extended_copy(call.inputs[0], -2)
        (array,) = call.inputs
        located = self._frames_in(layout_of(array), offset)
        # A GPU can read only aligned samples, and an array of bytes may start at any address.
        aligned = not call.uses_gpu or views.is_aligned(array, unit, len(located.leading))
        if aligned and views.is_dense(array, located.contiguous_axes):
            return located
        call.inputs[0] = call.contiguous_copy(array)
        located = self._frames_in(layout_of(call.inputs[0]), offset)
        if located.places[0].frame % unit and not aligned:
            raise UsageError(f"Frames of {located.places[0].frame:,} bytes end in half a sample. Drop their last byte.")
        return located


def _strides(frame: Any, rows: Any, pixels: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the row strides and the pixel strides of a call."""
    if isinstance(frame, tuple | list) and frame:
        with suppress(TypeError):
            return tuple(map(index, rows)), tuple(map(index, [1] * len(frame) if pixels is None else pixels))
    raise UsageError(
        "Give a tuple of flat buffers, and row_strides and any pixel_strides with a whole number for each of them."
    )


def _plan_cropped(frame_format: FrameFormat, options: Options, layers: Mapping[str, LayerInfo], crop: Box) -> FramePlan:
    return build_plan(build_spec(frame_format, replace(options, crop=crop), layers))


def _convert_with_reference(spec: Spec, arrays: Sequence[Array], located: ArrayFrames, result: Array) -> None:
    source, converted = np.empty(spec.input_bytes, np.uint8), np.empty(spec.result.layout.frame_bytes, np.uint8)
    for number, frame in enumerate(result if located.leading else [result]):
        for part, place in zip(spec.source.format.components, located.places, strict=False):
            view = (
                blocks_of(source, spec.source)
                if spec.source.format.packing
                else component_view(source, spec.source, part)
            )
            view[:] = component_at(arrays, place, spec.source, part, number)
        convert_frame(spec, source, converted)
        frame[...] = converted.view(frame.dtype).reshape(frame.shape)
