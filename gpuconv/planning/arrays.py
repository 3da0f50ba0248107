"""Plans for the array functions, whose channels mean nothing: no colour, no alpha, and no clamp but the type's."""

from dataclasses import replace
from functools import lru_cache

from gpuconv.model.formats import SAMPLE_BYTES
from gpuconv.model.geometry import Box, Size
from gpuconv.planning import steps
from gpuconv.planning.framing import Framing
from gpuconv.planning.passes import Channel, Layout, Operand, Pass, Plan, SampleType, Step
from gpuconv.planning.sampling import PIXELS, plan_copy, plan_sampling

ELEMENT_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32")


def _packed(name: str, dtype: str, channels: int) -> Operand:
    size = SAMPLE_BYTES[dtype]
    slots = tuple(Channel(0, channel * size, channels * size, 0) for channel in range(channels))
    return Operand(Layout(SampleType[dtype.upper()], 0, slots), tuple((name, channel) for channel in range(channels)))


def _pointwise(dtype: str, size: Size, channels: int, step: Step) -> Pass:
    return Pass(plan_copy(size), _packed("source", dtype, channels), _packed("result", dtype, channels), (step,))


def resize_framing(size: Size, resized: Size) -> Framing:
    return replace(Framing.whole(size), placed=Box(*resized), size=resized)


@lru_cache(maxsize=32)
def resize_plan(dtype: str, size: Size, resized: Size, filter: str, antialias: bool, interleave: int) -> Plan:
    """One component, whose rows hold `interleave` channels in turn. That is 1 if it sums across first."""
    sampling = plan_sampling(resize_framing(size, resized), [(PIXELS, filter)], antialias=antialias, tables=True)
    made = Size(sampling.size.width * interleave, sampling.size.height)
    sampling = sampling._replace(size=made, picture=Box(*made), interleave=interleave)
    return Plan((Pass(sampling, _packed("source", dtype, 1), _packed("result", dtype, 1)),))


@lru_cache(maxsize=32)
def add_weighted_plan(dtype: str, size: Size, channels: int, share: float, colour: tuple[float, ...] | None) -> Plan:
    """With a second array, or else with one colour."""
    if colour:
        return Plan((_pointwise(dtype, size, channels, steps.mix_colour(colour, share)),))
    one = _pointwise(dtype, size, channels, steps.mix(channels, share))
    return Plan((replace(one, second=_packed("second", dtype, channels)),))


@lru_cache(maxsize=32)
def blend_linear_plan(dtype: str, size: Size, channels: int) -> Plan:
    weights = Layout(SampleType.FLOAT32, 0, (Channel(0, 0, 4, 0), Channel(1, 0, 4, 0)))
    shares = Operand(weights, (("weights_a", 0), ("weights_b", 0)))
    one = _pointwise(dtype, size, channels, steps.weigh(channels))
    return Plan((replace(one, second=_packed("second", dtype, channels), shares=shares),))
