"""`gpuconv.Converter`."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gpuconv.backends import views
from gpuconv.backends.binding import Place
from gpuconv.backends.reference import component_view
from gpuconv.backends.reference.backend import convert_frame
from gpuconv.backends.views import Array, ArrayLayout, layout_of
from gpuconv.engine.array_call import ArrayCall
from gpuconv.engine.array_frames import ArrayFrames, component_at, find_frames, find_planes, result_places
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

KEPT_CROPS = 16
KEPT_FORMS = 8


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
        idle = [*parsed.given_in("Input time", "Decoding", "Selection", "Encoding"), "overwrite", "explain"]
        parsed.refuse(idle, "applies to files, and a converter has none. Leave it out.")
        if not (parsed.in_format and parsed.in_size):
            raise UsageError('A converter needs in_format and in_size, such as in_format="nv12", in_size=(1920, 1080).')
        if options.get("device") is None:
            parsed = replace(parsed, device=None)  # GPUCONV_DEVICE yields to arrays that are on a GPU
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
        self._cropped = lru_cache(KEPT_CROPS)(partial(_plan_cropped, *state))
        self._frames_in = lru_cache(KEPT_FORMS)(partial(find_frames, self._frame_format))
        self._planes_in = lru_cache(KEPT_FORMS)(partial(find_planes, self._frame_format))
        self._places_in = lru_cache(KEPT_FORMS)(_result_places)
        self._repeats = CallCache()

    @enough_memory()
    def __call__(self, frame: Any, out: Any = None, *, warp: Any = None, crop: Any = None) -> Any:
        """Convert a frame, or a batch of them along a leading axis.

        `frame` is a flat buffer, an `(h, w, c)` or `(c, h, w)` array of RGB, or a tuple of plane arrays, with any
        strides. The result has `shape` and `dtype`, after any batch axis. Host arrays give a NumPy array; CuPy,
        PyTorch and JAX arrays on a GPU give a CuPy array, queued on CuPy's current stream. Given `out`, it fills
        that and returns it.

        A converter that was made with `warp` or `crop` takes a new one here, for this call alone.
        """
        is_planes, key = isinstance(frame, tuple | list) and bool(frame), None
        if warp is None and (crop is None or type(crop) in (tuple, str)):
            settings = is_planes, None if crop is None else repr(crop)
            repeated, key = self._repeats.attempt(settings, frame if is_planes else (frame,), out)
            if repeated is not None:
                return repeated
        plan, framing = self._planned(warp, crop)
        given = {f"plane {number}": plane for number, plane in enumerate(frame)} if is_planes else {"the frame": frame}
        call = ArrayCall(given, out, self._options.device, self._options.threads)
        found = self._planes_in(tuple(map(layout_of, call.inputs))) if is_planes else self._find_frames(call)

        made, frames = plan.spec.result, math.prod(found.batch)
        result = call.result(found.batch + made.shape, made.format.dtype, dense=int(len(made.shape) == 1))
        if call.device == "reference":
            _by_reference(replace(plan.spec, framing=framing), call.inputs, found, result)
        elif frames:
            buffers = ("result", self._places_in(plan, layout_of(result), found.batch)), ("source", found.places)
            own_warp = None if warp is None else plan_warp(framing)
            call.run(plan, buffers, [result, *call.inputs], frames, own_warp, batched=bool(found.batch))
            self._repeats.keep(key, call.repeat)
        return call.finish(result)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one converted frame: `(h, w, c)`, `(c, h, w)` or `(1, h, w, 4)` by layout, and flat for YUV."""
        return self._plan.spec.result.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of a converted frame."""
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
        """`transform`, for a call with this `warp` or `crop`."""
        return self._planned(warp, crop)[1].transform

    def _planned(self, warp: Any, crop: Any) -> tuple[FramePlan, Framing]:
        for name, value in (("warp", warp), ("crop", crop)):
            if value is not None and not self._options.given(name):
                raise UsageError(
                    f"This converter was made with no {name}. Make it with one, and each call can replace it."
                )
        plan = self._plan if crop is None else self._cropped(parse_value("crop", crop))
        if warp is None:
            return plan, plan.spec.framing
        return plan, plan.spec.framing.with_warp(parse_value("warp", warp), self._options.warp_inverse)

    def _find_frames(self, call: ArrayCall) -> ArrayFrames:
        offset, unit = self._options.in_offset or 0, self._frame_format.format.sample_bytes
        if offset % unit:
            raise UsageError(f"in_offset {offset} splits a sample. Slice the buffer instead.")
        (array,) = call.inputs
        found = self._frames_in(layout_of(array), offset)
        # A GPU reads a sample only where it is aligned, which an array of bytes need not be.
        aligned = call.device in ("cpu", "reference") or views.is_aligned(array, unit, len(found.batch))
        if aligned and views.is_dense(array, found.dense):
            return found
        call.inputs[0] = call.dense(array)
        found = self._frames_in(layout_of(call.inputs[0]), offset)
        if found.places[0].frame % unit and not aligned:
            raise UsageError(f"Frames of {found.places[0].frame:,} bytes split a sample. Slice the last byte off each.")
        return found


def _plan_cropped(frame_format: FrameFormat, options: Options, layers: Mapping[str, LayerInfo], crop: Box) -> FramePlan:
    return build_plan(build_spec(frame_format, replace(options, crop=crop), layers))


def _result_places(plan: FramePlan, result: ArrayLayout, batch: tuple[int, ...]) -> tuple[Place, ...]:
    """A plan is quick to hash, and its picture is not."""
    return result_places(plan.spec.result, result, batch)


def _by_reference(spec: Spec, arrays: Sequence[Array], found: ArrayFrames, result: Array) -> None:
    source, converted = np.empty(spec.input_bytes, np.uint8), np.empty(spec.result.layout.frame_bytes, np.uint8)
    for number, frame in enumerate(result if found.batch else [result]):
        for part, place in zip(spec.source.format.components, found.places, strict=True):
            component_view(source, spec.source, part)[:] = component_at(arrays, place, spec.source, part, number)
        convert_frame(spec, source, converted)
        frame[...] = converted.view(frame.dtype).reshape(frame.shape)
