"""A Plan as `--explain` prints it."""

from collections.abc import Iterator, Sequence

from gpuconv.model.filters import WARP_TAPS
from gpuconv.model.geometry import Orientation, Size
from gpuconv.model.text import counted
from gpuconv.planning.describe import result_text, source_text
from gpuconv.planning.passes import Axis, FramePlan, Operand, Pass, Sampler, SampleType, Step, StepKind

_TONE_STEPS = {
    StepKind.PQ: "from PQ to display light",
    StepKind.HLG: "from HLG to scene light",
    StepKind.GAMMA: "to display light",
    StepKind.ROLL_OFF: "roll the brightest channel off to white",
    StepKind.SRGB: "clip, and apply the sRGB curve",
}


def plan_text(plan: FramePlan) -> str:
    spec = plan.spec
    lines = [f"source   {source_text(spec)}"]
    for layer in spec.layers:
        how = "converted once" if layer.still else "frame by frame"
        lines.append(f"{layer.role:<8} {layer.name}: {source_text(layer.spec)}; {how}")
    for number, one in enumerate(plan.passes, 1):
        lines.append(f"pass {number:<3} {one.sampling.sampler.name.lower()} sampler, from {_buffer(one.source)}")
        body = [*_sampler_lines(one, spec.antialias)]
        body += (line for step in one.steps for line in _step_lines(step, one))
        rounding = (
            "" if one.result.layout.type in (SampleType.FLOAT16, SampleType.FLOAT32) else "round to even, saturate, "
        )
        turning = "" if one.sampling.orientation == Orientation(one.sampling.transposes_source) else "turn, "
        body.append(("write", f"{rounding}{turning}store {one.result.names} in {_buffer(one.result)}"))
        lines += (f"  {label:<6} {text}" for label, text in body)
    lines.append(f"result   {result_text(spec)}, {spec.result.layout.frame_bytes:,} bytes a frame")
    return "\n".join(lines)


def _buffer(operand: Operand) -> str:
    name = operand.parts[0][0]
    return f"the {name}" if name in ("source", "result") else f'"{name}"'


def _sampler_lines(one: Pass, antialias: bool) -> Iterator[tuple[str, str]]:
    def reach(axis: Axis) -> str:
        return counted(axis.taps.count if axis.taps else 2 if axis.upsampling.after else 1, "tap")

    sampling = one.sampling
    for number, grid in enumerate(sampling.grids):
        slots = zip(one.source.names.split(), one.source.layout.channels, strict=True)
        names = " ".join(dict.fromkeys(name for name, slot in slots if slot.grid == number))
        turning = Orientation(sampling.transposes_source)
        line = str(turning.apply(Size(grid.x.samples, grid.y.samples)))
        if sampling.warp:
            taps = WARP_TAPS[grid.filter]
            line += f" -> {sampling.size}, {grid.filter}, {taps}x{taps} taps, border {sampling.warp.border}"
        elif sampling.sampler is Sampler.SEPARABLE or grid.x.upsampling.shift or grid.y.upsampling.shift:
            first, then = ("across", "down") if sampling.transposes_source else ("down", "across")
            line += f" -> {turning.apply(sampling.picture.size)}, {grid.filter}"
            line += "" if antialias else " without antialiasing"
            line += f", {reach(grid.y)} {first}, then {reach(grid.x)} {then}"
        elif (grid.x.samples, grid.y.samples) != sampling.picture.size:
            line += f" -> {sampling.picture.size}, from {grid.x.origin},{grid.y.origin}"
        if names:
            yield names, line


def _step_lines(step: Step, one: Pass) -> Iterator[tuple[str, str]]:
    numbers, channels = step.numbers, step.channels
    if step.kind is StepKind.MATRIX:
        given = "YUV" if step is one.steps[0] and "U" in one.source.names else "RGB"
        writes_yuv = step is _last_matrix(one) and "R" not in one.result.names
        made = one.result.names.split() if writes_yuv else "RGB" if channels == 3 else "Y"
        for row in range(channels):
            first, second, third, bias = numbers[4 * row : 4 * row + 4]
            terms = f"{first:.6f} {given[0]} {second:+.6f} {given[1]} {third:+.6f} {given[2]} {bias:+.4f}"
            yield "" if row else "matrix", f"{made[row]} = {terms}"
        return
    if step.kind in _TONE_STEPS:
        yield "tone", _TONE_STEPS[step.kind]
        return
    first_four, second_four = _listed(numbers[:4][:channels]), _listed(numbers[4:][:channels])
    yield {
        StepKind.SCALE: ("scale", f"times {first_four}, plus {second_four}"),
        StepKind.CLAMP: ("clamp", f"to 0..{numbers[0]:g}"),
        StepKind.PREMULTIPLY: ("alpha", "multiply colour by it"),
        StepKind.UNPREMULTIPLY: ("alpha", "divide colour by it"),
        StepKind.FLATTEN: ("alpha", f"lay over {first_four}"),
        StepKind.FILL: ("fill", f"outside the picture with {first_four}"),
        StepKind.MIX: ("mix", f"{1 - numbers[0]:g} of the second picture"),
        StepKind.MASK: ("mix", "with the second picture, by the mask"),
        StepKind.WEIGH: ("mix", "with the second picture, by the two weights"),
        StepKind.OVERLAY: ("over", f"the {one.sampling.orientation.apply(one.overlay.size)} overlay"),
    }[step.kind]


def _last_matrix(one: Pass) -> Step:
    return [step for step in one.steps if step.kind is StepKind.MATRIX][-1]


def _listed(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:g}" for number in (numbers if len(set(numbers)) > 1 else numbers[:1]))
