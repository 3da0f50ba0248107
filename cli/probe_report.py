"""Formats the result of `gpuconv probe` as text."""

from collections.abc import Iterator

from gpuconv import Probe
from gpuconv.cli.text import printable
from gpuconv.model.text import counted
from gpuconv.planning.describe import ORIGINS


def probe_text(probe: Probe) -> str:
    """Return the report: the input's properties, then any candidate layouts, then any notes."""
    properties = [f"{label:<11}{printable(text)}" for label, text in _properties(probe)]
    candidates = ["candidates, best first"] if probe.candidates else []
    for rank, candidate in enumerate(probe.candidates, 1):
        confidence = "confident" if candidate.confident else "not confident"
        candidates += [f"{rank}. {candidate.summary} ({confidence})", f"   {printable(candidate.command)}"]
    return "\n\n".join("\n".join(lines) for lines in (properties, candidates, probe.notes) if lines)


def _properties(probe: Probe) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each property that is known."""
    yield "input", probe.input
    yield "kind", ", ".join(filter(None, (probe.kind, probe.container, probe.codec)))
    if not (probe.size and probe.stored_size and probe.format):
        return
    stored = ", stored as {}x{}".format(*probe.stored_size) if probe.stored_size != probe.size else ""
    aspect = f", pixel aspect {probe.pixel_aspect:.4g}" if probe.pixel_aspect != 1 else ""
    rotated = f", rotated {probe.rotation} degrees to be upright" if probe.rotation else ""
    yield "size", "{}x{}".format(*probe.size) + stored + aspect + rotated + (", mirrored" if probe.mirrored else "")
    interlaced = f", interlaced with the {probe.field_order} field first" if probe.field_order else ""
    yield "format", probe.format + interlaced
    if probe.frames is not None:
        yield "frames", f"{'' if probe.frames_exact else 'about '}{probe.frames:,}"
    if probe.frame_rate:
        remark = ", guessed" if probe.frame_rate_guessed else " on average, variable" if probe.variable_rate else ""
        yield "rate", f"{probe.frame_rate:.5g} frames/s{remark}"
    if probe.duration:
        yield "duration", f"{probe.duration:,.3f} s"
    for name in ("matrix", "range", "siting", "transfer", "colorspace"):
        if parameter := getattr(probe, name):
            yield name, f"{parameter['value']} ({ORIGINS[parameter['from']]})"
    if probe.primaries:
        yield "primaries", f"{probe.primaries} (tagged)"
    if probe.peak:
        yield "peak", f"{probe.peak:,g} nits"
    if probe.icc_profile:
        yield "profile", "ICC"
    if probe.video_streams and probe.video_streams > 1:
        yield "streams", f"{counted(probe.video_streams, 'video stream')}; choose with --stream"
    if probe.audio:
        yield "audio", ", ".join(probe.audio)
