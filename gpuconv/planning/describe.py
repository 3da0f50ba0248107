"""Specs and Plans as text for people, and as JSON for programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpuconv.planning.colour import Property
from gpuconv.planning.geometry import distorts
from gpuconv.planning.spec import Spec
from gpuconv.wording import counted

if TYPE_CHECKING:
    from gpuconv.planning.plan import Axis, Pass, Plan, Upsampling

_MATRIX_TITLES = {"bt601": "BT.601", "bt709": "BT.709", "bt2020": "BT.2020", "fcc": "FCC", "smpte240m": "SMPTE 240M"}
_ORIGINS = {"flag": "given", "tag": "tagged", "guess": "guessed"}


def source_text(spec: Spec) -> str:
    matrix, range_, siting = spec.colour.matrix, spec.colour.range, spec.colour.siting
    matrix_origin = "guessed from the size" if matrix.origin == "guess" else _ORIGINS[matrix.origin]
    return (
        f"{spec.source.size} {spec.source.format.name}, {_MATRIX_TITLES[matrix.value]} ({matrix_origin}), "
        f"{range_.value} range ({_ORIGINS[range_.origin]}), chroma {siting.value} ({_ORIGINS[siting.origin]})"
    )


def geometry_notes(spec: Spec) -> list[str]:
    """What was done to the picture's shape, where that may surprise."""
    notes = []
    if spec.upright != spec.source.size:
        aspect = spec.source.pixel_aspect
        notes.append(
            f"The stored pixels are {aspect.numerator}:{aspect.denominator}, so the picture is {spec.upright} "
            "with square ones; --as-stored keeps them as they are."
        )
    if distorts(spec.upright, spec.result.size):
        notes.append(
            f"Stretching {spec.upright} to {spec.result.size} distorts the picture; "
            f"--resize {spec.result.size.width}x keeps its shape."
        )
    return notes


def source_json(spec: Spec) -> dict[str, Any]:
    def origin(property: Property) -> dict[str, str]:
        return {"value": property.value, "from": property.origin}

    return {
        "size": list(spec.upright),
        "stored_size": list(spec.source.size),
        "format": spec.source.format.name,
        "matrix": origin(spec.colour.matrix),
        "range": origin(spec.colour.range),
        "siting": origin(spec.colour.siting),
    }


def settings_json(spec: Spec) -> dict[str, Any]:
    return {
        "size": list(spec.result.size),
        "format": spec.result.format.name,
        "filter": spec.filter,
        "chroma_filter": spec.chroma_filter,
        "antialias": spec.antialias,
        "blend": _colour_text(spec.blend.colour) if spec.blend else None,
        "alpha": spec.blend.alpha if spec.blend else None,
    }


def plan_text(plan: Plan) -> str:
    spec = plan.spec
    lines = [f"source   {source_text(spec)}"]
    for number, one in enumerate(plan.passes, 1):
        lines.append(f"pass {number}   {one.structure.sampler.name.lower()} sampler")
        lines += (f"  {line}" for line in (*_sampler_lines(spec, one), *_step_lines(spec, one)))
        lines.append(f"  write  round to even, saturate, pack as {one.result.format.name}")
    lines.append(
        f"result   {spec.result.size} {spec.result.format.name}, {spec.result.layout.frame_bytes:,} bytes a frame"
    )
    return "\n".join(lines)


def _colour_text(colour: tuple[int, int, int]) -> str:
    return "#" + bytes(colour).hex()


def _sampler_lines(spec: Spec, one: Pass) -> list[str]:
    def reach(axis: Axis, upsampling: Upsampling) -> str:
        return counted(axis.taps.count if axis.taps else 2 if upsampling.after else 1, "tap")

    lines = []
    for subsampled, filter in enumerate((spec.filter, spec.chroma_filter)):
        grid = one.grids[subsampled]
        names = " ".join(part.name for part in one.source.format.components if part.subsampled == subsampled)
        line = f"{names:<6} {grid.x.samples}x{grid.y.samples}"
        if subsampled or spec.resizes:
            down, across = (
                reach(grid.y, one.structure.down[subsampled]),
                reach(grid.x, one.structure.across[subsampled]),
            )
            line += f" -> {one.result.size}, {filter}{'' if spec.antialias else ' without antialiasing'}"
            line += f", {down} down, then {across} across"
        lines.append(line)
    return lines


def _step_lines(spec: Spec, one: Pass) -> list[str]:
    lines: list[str] = []
    for step in (step.name.lower() for step in one.structure.steps):
        if step == "matrix":
            lines += (
                f"{'matrix' if name == 'R' else '':<6} {name} = {y:.6f} Y {u:+.6f} U {v:+.6f} V {bias:+.4f}"
                for name, (y, u, v, bias) in zip("RGB", one.values.matrix, strict=True)
            )
        elif step == "mix" and spec.blend:
            lines.append(f"mix    {spec.blend.alpha:g} of {_colour_text(spec.blend.colour)}")
        else:
            lines.append(f"{step:<6} to 0..{one.values.white:g}")
    return lines
