"""The table of faults. A new one is a row here, a function that lists its variants, and any field that they set."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.recipe import Recipe, Variant
from gpuconv.verification.diagnosis.variants import colour, memory, position


class Fault(NamedTuple):
    # "matrix": fitted coefficients could stand in for it. "habit": it is allowed for, and is no fault.
    kind: Literal["matrix", "other", "habit"]
    # Those that could apply beside the other faults of a recipe, the likeliest first.
    variants: Callable[[Imitation, Recipe], Iterable[Variant]]
    fix: str


def _found_otherwise(imitation: Imitation, recipe: Recipe) -> Iterable[Variant]:
    """Too many to list: each of these faults has a module that measures it."""
    return ()


# In the order in which they are tried and reported.
FAULTS = {
    "scale": Fault("other", colour.scales, "Use the scale that the format has."),
    "uv-swapped": Fault("matrix", colour.uv_swaps, "Swap U and V. U is first in I420 and NV12, V in YV12 and NV21."),
    "rb-swapped": Fault("matrix", colour.rb_swaps, "Swap red and blue. OpenCV's order is BGR, as is libyuv's RGB24."),
    "matrix": Fault("matrix", colour.matrices, "Use the matrix that the video is tagged with."),
    "range": Fault("matrix", colour.ranges, "Convert once: limited Y is 16 + 219 y, and U and V are 128 + 224 c."),
    "coefficients": Fault("matrix", _found_otherwise, "Use the numbers on the right."),
    "truncation": Fault("matrix", colour.truncations, "Add 0.5 before the cast, or half the divisor before a shift."),
    "no-clamp": Fault("other", colour.missing_clamps, "Clamp each value to the range before it is stored."),
    "layout": Fault("other", memory.layouts, "Index the samples in the order that the format has."),
    "flipped": Fault("other", position.flips, "Count rows from the top, and columns from the left."),
    "stride": Fault("other", memory.paddings, "Take each plane's start and stride from the buffer, not from the size."),
    "chroma-rows": Fault("other", memory.chroma_rows, "Halve the row first: (y / 2) * chroma_pitch."),
    "chroma-sampling": Fault(
        "other", position.chroma_samplings, "Interpolate chroma at its siting, unless this is meant."
    ),
    "filter": Fault("other", position.filters, "Use the same filter, widened by the ratio when shrinking."),
    "shifted": Fault("other", position.shifts, "Align pixel centres: source = (output + 0.5) * ratio - 0.5."),
    "unwritten": Fault("other", _found_otherwise, "Round the grid up, (size + block - 1) / block, and check bounds."),
    "order": Fault("habit", position.orders, ""),
    "rounding": Fault("habit", position.roundings, ""),
    "luma-floor": Fault("habit", colour.luma_floors, ""),
}

# Faults that hide each other, so that neither alone brings the imitation nearer. Of the first, the likeliest are tried.
SCRAMBLING = (("flipped", "stride"), ("flipped", "layout"), ("layout", "stride"), ("scale", "flipped"))
ENTANGLED = (
    ("shifted", "filter"),
    ("chroma-rows", "chroma-sampling"),
    ("order", "filter"),
    ("order", "shifted"),
    ("layout", "uv-swapped"),
)

Explanation: TypeAlias = Mapping[str, Variant]  # by the fault's id


def recipe_of(explanation: Explanation) -> Recipe:
    return Recipe.of({name: value for one in explanation.values() for name, value in one.changes.items()})


def without(explanation: Explanation, *ids: str) -> dict[str, Variant]:
    return {id: one for id, one in explanation.items() if id not in ids}


def of_kind(*kinds: str) -> list[str]:
    return [id for id, fault in FAULTS.items() if fault.kind in kinds]
