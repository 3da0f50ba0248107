"""Describes a plan in the text that `--explain` prints."""

from collections.abc import Iterator, Sequence

from gpuconv.model.filters import WARP_TAPS
from gpuconv.model.geometry import Orientation, Size
from gpuconv.model.text import counted
from gpuconv.planning.describe import result_text, source_text
from gpuconv.planning.passes import Axis, FramePlan, Operand, Pass, Sampler, SampleType, Step, StepKind


def plan_text(plan: FramePlan) -> str:
    """Describe the source, the layers, each pass and the result. Each line has a label, followed by its text."""
    spec = plan.spec
    lines = [f"source   {source_text(spec)}"]
    for layer in spec.layers:
        when = "converted once" if layer.still else "converted for every frame"
        lines.append(f"{layer.role:<8} {layer.name}: {source_text(layer.spec)}; {when}")
    for number, pass_ in enumerate(plan.passes, 1):
        lines.append(f"pass {number:<3} {pass_.sampling.sampler.name.lower()} sampler, reading {_buffer(pass_.source)}")
        body = list(_sampler_lines(pass_, spec.antialias))
        for step in pass_.steps:
            body += _matrix_lines(step, pass_) if step.kind is StepKind.MATRIX else [_step_line(step, pass_)]
        lines += (f"  {label:<6} {text}" for label, text in [*body, ("write", _writer_text(pass_))])
    lines.append(f"result   {result_text(spec)}, {spec.result.layout.frame_bytes:,} bytes per frame")
    return "\n".join(lines)


def _buffer(operand: Operand) -> str:
    """Name the buffer that an operand reads or writes."""
    name = operand.parts[0][0]
    return f"the {name}" if name in ("source", "result") else f'the buffer "{name}"'


def _sampler_lines(pass_: Pass, antialias: bool) -> Iterator[tuple[str, str]]:
    """Yield a line for each grid of the source. Its label names the components that lie on that grid."""
    sampling, transposition = pass_.sampling, Orientation(pass_.sampling.transposes_source)
    for number, grid in enumerate(sampling.grids):
        channels = zip(pass_.source.names.split(), pass_.source.layout.channels, strict=True)
        label = " ".join(dict.fromkeys(name for name, channel in channels if channel.grid == number))
        text = str(transposition.apply(Size(grid.x.samples, grid.y.samples)))
        if sampling.sampler is Sampler.DEMOSAIC:
            text += f", by Malvar, He and Cutler's filters, after subtracting {sampling.mosaic.black:g} and multiplying"
            text += f" by {_numbers_text(sampling.mosaic.gains)}"
        elif sampling.blocks.bytes:
            text += (
                f", {'into' if sampling.sampler is Sampler.PACK else 'from'} blocks of {sampling.blocks.bytes} bytes"
            )
        elif sampling.warp:
            taps = WARP_TAPS[grid.filter]
            text += f" -> {sampling.size}, {grid.filter}, {taps}x{taps} taps, border {sampling.warp.border}"
        elif sampling.sampler is Sampler.SEPARABLE or grid.x.upsampling.shift or grid.y.upsampling.shift:
            first, second = (
                ("horizontally", "vertically") if transposition.transposed else ("vertically", "horizontally")
            )
            filter = grid.filter if antialias else f"{grid.filter} without antialiasing"
            text += f" -> {transposition.apply(sampling.picture.size)}, {filter}"
            text += f", {_tap_count(grid.y)} {first}, then {_tap_count(grid.x)} {second}"
        elif (grid.x.samples, grid.y.samples) != sampling.picture.size:
            text += f" -> {sampling.picture.size}, cropped from position {grid.x.origin},{grid.y.origin}"
        if label:
            yield label, text


def _tap_count(axis: Axis) -> str:
    return counted(axis.taps.count if axis.taps else 2 if axis.upsampling.after else 1, "tap")


def _matrix_lines(step: Step, pass_: Pass) -> Iterator[tuple[str, str]]:
    """Yield an equation for each row of a matrix. Only the first step can read YUV, and the last matrix write it."""
    inputs = "YUV" if step is pass_.steps[0] and "U" in pass_.source.names else "RGB"
    inputs = "UV" if pass_.source.names == "U V" else inputs
    last_matrix = [other for other in pass_.steps if other.kind is StepKind.MATRIX][-1]
    writes_yuv = step is last_matrix and "R" not in pass_.result.names
    outputs = pass_.result.names.split() if writes_yuv else "RGB" if step.channels == 3 else "Y"
    for row in range(step.channels):
        *weights, bias = step.numbers[4 * row : 4 * row + 4]
        terms = " ".join(f"{weight:+.6f} {name}" for weight, name in zip(weights, inputs, strict=False))
        yield "" if row else "matrix", f"{outputs[row]} = {terms.removeprefix('+')} {bias:+.4f}"


def _step_line(step: Step, pass_: Pass) -> tuple[str, str]:
    """Return the label and the text for any step but a matrix."""
    values, biases = _numbers_text(step.numbers[:4][: step.channels]), _numbers_text(step.numbers[4:][: step.channels])
    return {
        StepKind.SCALE: ("scale", f"multiply by {values}, then add {biases}"),
        StepKind.CLAMP: ("clamp", f"limit the values to 0..{step.numbers[0]:g}"),
        StepKind.PREMULTIPLY: ("alpha", "multiply the colour by alpha"),
        StepKind.UNPREMULTIPLY: ("alpha", "divide the colour by alpha"),
        StepKind.FLATTEN: ("alpha", f"composite over the colour {values}"),
        StepKind.FILL: ("fill", f"set the pixels outside the picture to {values}"),
        StepKind.MIX: ("blend", f"mix in the second picture with the weight {1 - step.numbers[0]:g}"),
        StepKind.MASK: ("blend", "mix in the second picture, weighted by the mask"),
        StepKind.WEIGH: ("blend", "mix in the second picture, using the two weight maps"),
        StepKind.OVERLAY: ("over", f"draw the {pass_.sampling.orientation.apply(pass_.overlay.size)} overlay on top"),
        StepKind.PQ: ("curve", "convert PQ to display light"),
        StepKind.HLG: ("curve", "convert HLG to scene light"),
        StepKind.GAMMA: ("curve", "convert scene light to display light"),
        StepKind.ROLL_OFF: ("tone", "compress the highlights, so that the brightest channel stays within SDR white"),
        StepKind.SRGB: ("curve", "clip, then apply the sRGB transfer function"),
        StepKind.LINEARISE: ("curve", "convert the signal to linear light"),
        StepKind.POWER: ("curve", f"clip, then apply a power function with the exponent {step.numbers[-1]:.4g}"),
        StepKind.FROM_PQ: ("curve", "convert PQ to display light"),
        StepKind.TO_PQ: ("curve", "clip, then convert display light to PQ"),
        StepKind.TO_HLG: ("curve", "clip, then convert display light to HLG"),
    }[step.kind]


def _writer_text(pass_: Pass) -> str:
    """Describe how a pass stores its result."""
    text = f"store {pass_.result.names} in {_buffer(pass_.result)}"
    if pass_.sampling.orientation != Orientation(pass_.sampling.transposes_source):
        text += ", rotated or flipped"
    is_float = pass_.result.layout.type in (SampleType.FLOAT16, SampleType.FLOAT32)
    return text if is_float else f"round to the nearest integer (ties to even), saturate, and {text}"


def _numbers_text(numbers: Sequence[float]) -> str:
    """List the numbers, or give only one if they are all equal."""
    return ",".join(f"{number:g}" for number in (numbers if len(set(numbers)) > 1 else numbers[:1]))
