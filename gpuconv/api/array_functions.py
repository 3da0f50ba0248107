"""`resize`, `add_weighted` and `blend_linear`: arithmetic on arrays whose channels have no colour meaning."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpuconv.backends import views
from gpuconv.backends.abi import MAX_COMPONENTS
from gpuconv.backends.binding import RESULT, Buffers, Place
from gpuconv.backends.reference import arrays as reference
from gpuconv.backends.reference import stored
from gpuconv.backends.views import Array, ArrayLayout, layout_of
from gpuconv.engine.array_call import ArrayCall
from gpuconv.engine.call_cache import CallCache
from gpuconv.engine.public_calls import enough_memory
from gpuconv.errors import UsageError
from gpuconv.model.filters import DEFAULT_FILTER
from gpuconv.model.geometry import Size, check_limits
from gpuconv.model.text import counted, listed
from gpuconv.options.table import parse_value
from gpuconv.planning.arrays import ELEMENT_TYPES, add_weighted_plan, blend_linear_plan, resize_framing, resize_plan

# With more channels than this, an interleaved row does not fit the CPU's cache, so each channel is resized alone.
MAX_INTERLEAVED_CHANNELS = 128

_COLOUR_TYPES = (str, tuple, list, int, float)
_NUMPY_TYPES = (np.ndarray, np.generic)
_cache = CallCache()


@enough_memory()
def resize(
    array: Any,
    size: tuple[int, int] | str,
    filter: str = DEFAULT_FILTER,
    antialias: bool = True,
    out: Any = None,
    *,
    device: str | None = None,
    threads: int | None = None,
) -> Any:
    """Resize an `(h, w)` or `(h, w, c)` array to `size`, which is `(width, height)`.

    There may be any number of channels, and none is taken for alpha. For a `(c, h, w)` stack, pass
    `stack.transpose(1, 2, 0)`. Elements are uint8, int8, uint16, int16, int32 or float32, with any strides;
    integers are rounded and saturated, and floats are not clamped.

    Host arrays give a NumPy array, and device arrays a CuPy array. Given `out`, it fills that and returns it.
    """
    result, key = _cache.attempt(repr(("resize", size, filter, antialias, device, threads)), (array,), out)
    if result is not None:
        return result
    call = _call({"array": array}, out, device, threads)
    (source,) = call.inputs
    old_size, channels, dtype = _describe(layout_of(source), "array")
    new_size = parse_value("resize", size, "size").apply(old_size)
    check_limits(new_size, "size", UsageError)
    filter, antialias = parse_value("filter", filter, "filter"), parse_value("no_antialias", antialias, "antialias")
    result = call.result((new_size.height, new_size.width, *source.shape[2:]), dtype)
    if call.backend.name == "reference":
        return _finish_with(call, result, reference.resize(np.atleast_3d(source), new_size, filter, antialias))

    interleaved = 1 < channels <= MAX_INTERLEAVED_CHANNELS and views.is_dense(result, 2)
    interleaved = interleaved and not resize_framing(old_size, new_size).sums_across_first
    if interleaved and not views.is_dense(source, 2):
        interleaved = source.size <= result.size
        source = call.contiguous_copy(source) if interleaved else source

    def place(number: int, target: Array) -> tuple[Place]:
        row, column, channel = _strides(layout_of(target))
        return (Place(number, 0, target.itemsize, row) if interleaved else Place(number, 0, column, row, channel),)

    plan = resize_plan(dtype, old_size, new_size, filter, antialias, channels if interleaved else 1)
    buffers = ("result", place(RESULT, result)), ("source", place(RESULT + 1, source))
    call.run(plan, buffers, [result, source], 1 if interleaved else channels)
    _cache.store(key, call.cached)
    return call.finish(result)


@enough_memory()
def add_weighted(
    a: Any, b: Any, alpha: float, out: Any = None, *, device: str | None = None, threads: int | None = None
) -> Any:
    """Mix two pictures: `(1 - alpha) * a + alpha * b`, with `alpha` from 0 to 1.

    `a` is `(h, w)` or `(h, w, c)` with up to 4 channels, of any type that `resize` takes. `b` is an array of the
    same shape and type, or one colour in `a`'s units: a number, or one for each channel. `out` may be `a` or `b`.
    """
    is_colour = isinstance(b, _COLOUR_TYPES) or (isinstance(b, _NUMPY_TYPES) and b.ndim < 2)
    colour_value = (b.tolist() if isinstance(b, _NUMPY_TYPES) else b) if is_colour else None
    settings = repr(("add_weighted", colour_value, alpha, device, threads))
    result, key = _cache.attempt(settings, (a,) if is_colour else (a, b), out)
    if result is not None:
        return result
    call = _call({"a": a} if is_colour else {"a": a, "b": b}, out, device, threads)
    size, channels, dtype = _describe_blend(call.inputs)
    share, first = parse_value("alpha", alpha, "alpha"), call.inputs[0]
    colour = _colour(b, channels, first.dtype) if is_colour else None
    result = call.result(first.shape, dtype, in_place=True)
    if call.backend.name == "reference":
        return _finish_with(call, result, reference.add_weighted(first, colour or call.inputs[1], share))

    arrays = [result, *call.inputs]
    flat = not colour and all(views.is_dense(array, 2) for array in arrays)  # One loop can then mix all the channels.
    if flat:
        size, channels = Size(size.width * channels, size.height), 1
    plan = add_weighted_plan(dtype, size, channels, share, colour)
    call.run(plan, _buffers(tuple(map(layout_of, arrays)), flat), arrays, 1)
    _cache.store(key, call.cached)
    return call.finish(result)


@enough_memory()
def blend_linear(
    a: Any,
    b: Any,
    weights_a: Any,
    weights_b: Any,
    out: Any = None,
    *,
    device: str | None = None,
    threads: int | None = None,
) -> Any:
    """Mix two pictures by weights for each pixel: `(wa * a + wb * b) / (wa + wb + 1e-5)`, as OpenCV's `blendLinear`.

    `a` and `b` are as for `add_weighted`. The weights are float32, of shape `(h, w)`, and serve every channel.
    Each array may be a region of a larger one, and nothing outside `out` is written.
    """
    result, key = _cache.attempt(repr(("blend_linear", device, threads)), (a, b, weights_a, weights_b), out)
    if result is not None:
        return result
    call = _call({"a": a, "b": b, "weights_a": weights_a, "weights_b": weights_b}, out, device, threads)
    first, second, *weights = call.inputs
    size, channels, dtype = _describe_blend([first, second])
    for name, weight_map in zip(("weights_a", "weights_b"), weights, strict=True):
        if weight_map.dtype != np.float32 or weight_map.shape not in (first.shape[:2], (*first.shape[:2], 1)):
            raise UsageError(
                f"{name} is {weight_map.shape} {weight_map.dtype}, but it must be {first.shape[:2]} float32."
            )
    result = call.result(first.shape, dtype, in_place=True)
    if call.backend.name == "reference":
        return _finish_with(call, result, reference.blend_linear(*map(np.atleast_3d, call.inputs)))

    arrays = [result, *call.inputs]
    call.run(blend_linear_plan(dtype, size, channels), _buffers(tuple(map(layout_of, arrays)), False), arrays, 1)
    _cache.store(key, call.cached)
    return call.finish(result)


def _call(inputs: Mapping[str, object], out: object, device: str | None, threads: int | None) -> ArrayCall:
    device = None if device is None else parse_value("device", device, "device")
    return ArrayCall(inputs, out, device, None if threads is None else parse_value("threads", threads, "threads"))


@lru_cache(maxsize=32)
def _describe(array: ArrayLayout, name: str) -> tuple[Size, int, str]:
    """Check an array, and return its size, its number of channels and the name of its element type."""
    if len(array.shape) not in (2, 3) or 0 in array.shape:
        raise UsageError(f"{name} has the shape {array.shape}. Give (height, width) or (height, width, channels).")
    if array.dtype.name not in ELEMENT_TYPES:
        raise UsageError(f"{name} holds {array.dtype} elements. Convert it to {listed(ELEMENT_TYPES)}.")
    size = Size(array.shape[1], array.shape[0])
    check_limits(size, name, UsageError)
    return size, math.prod(array.shape[2:]), array.dtype.name


def _describe_blend(pictures: Sequence[Array]) -> tuple[Size, int, str]:
    """Check that one or two arrays can be blended, and return what `_describe` does."""
    first, last = pictures[0], pictures[-1]
    size, channels, dtype = _describe(layout_of(first), "a")
    if channels > MAX_COMPONENTS:
        raise UsageError(f"a has the shape {first.shape}, but a blend takes 1 to 4 channels, on the last axis.")
    if (first.shape, first.dtype) != (last.shape, last.dtype):
        raise UsageError(f"a is {first.shape} {first.dtype} but b is {last.shape} {last.dtype}. They must match.")
    return size, channels, dtype


def _colour(value: Any, channels: int, dtype: np.dtype[Any]) -> tuple[float, ...]:
    """Check the colour `b` of `add_weighted`, and return one number for each channel."""
    if isinstance(value, str) and (channels, dtype.name) == (3, "uint8"):
        value = parse_value("fill", value, "b")[:3]
    limits = np.finfo(np.float32) if dtype.kind == "f" else np.iinfo(dtype)
    try:
        colour = np.broadcast_to(np.asarray(value, np.float64), (channels,))
        if np.all((limits.min <= colour) & (colour <= limits.max)):
            return tuple(colour.tolist())
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(
        f"b is {value!r}, which is not a colour for {counted(channels, 'channel')} of {dtype}. "
        "Give one number, or one for each channel, within that type's range. Or give an array like a."
    )


def _strides(array: ArrayLayout) -> tuple[int, int, int]:
    """Return the strides of a row, a column and a channel."""
    return array.strides[0], array.strides[1], array.strides[2] if len(array.shape) == 3 else 0


@lru_cache(maxsize=32)
def _buffers(layouts: tuple[ArrayLayout, ...], flat: bool) -> Buffers:
    """Return the places of a blend's arrays. If `flat`, a row is one component that holds all the channels."""

    def places(number: int, layout: ArrayLayout) -> tuple[Place, ...]:
        row, column, channel = _strides(layout)
        if flat:
            return (Place(number, 0, layout.dtype.itemsize, row),)
        return tuple(Place(number, index * channel, column, row) for index in range(math.prod(layout.shape[2:])))

    names = ("result", "source", "second", "weights_a", "weights_b")
    return tuple((names[number], places(RESULT + number, layout)) for number, layout in enumerate(layouts))


def _finish_with(call: ArrayCall, result: Array, exact: Array) -> Any:
    """Round the reference's exact values into the result, and finish the call."""
    result[...] = stored(exact, result.dtype).reshape(result.shape)
    return call.finish(result)
