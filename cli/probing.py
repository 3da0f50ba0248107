"""A probe as lines of text."""

from collections.abc import Iterator

from gpuconv import Probe
from gpuconv.cli.text import printable
from gpuconv.model.text import counted
from gpuconv.planning.describe import ORIGINS


def probe_text(probe: Probe) -> str:
    lines = [f"{label:<11}{printable(text)}" for label, text in _lines(probe)]
    for number, candidate in enumerate(probe.candidates, 1):
        lines += ["", "candidates, best first"] * (number == 1)
        lines += [f"{number}. {candidate.summary}", f"   {printable(candidate.command)}"]
    return "\n".join(lines + [""] * bool(probe.notes) + probe.notes)


def _lines(probe: Probe) -> Iterator[tuple[str, str]]:
    yield "input", probe.input
    yield "kind", ", ".join(filter(None, (probe.kind, probe.container, probe.codec)))
    if not (probe.size and probe.stored_size and probe.format):
        return
    stored = ["stored as {}x{}".format(*probe.stored_size)] * (probe.stored_size != probe.size)
    stored += [f"pixel aspect {probe.pixel_aspect:.4g}"] * (probe.pixel_aspect != 1)
    stored += [f"turned {probe.rotation} degrees to be upright"] * bool(probe.rotation) + ["mirrored"] * probe.mirrored
    yield "size", ", ".join(["{}x{}".format(*probe.size), *stored])
    yield "format", probe.format + f", interlaced with the {probe.field_order} field first" * bool(probe.field_order)
    if probe.frames is not None:
        yield "frames", f"{'' if probe.frames_exact else 'about '}{probe.frames:,}"
    if probe.frame_rate:
        how = ", guessed" if probe.frame_rate_guessed else " on average, variable" if probe.variable_rate else ""
        yield "rate", f"{probe.frame_rate:.5g} frames/s{how}"
    if probe.duration:
        yield "duration", f"{probe.duration:,.3f} s"
    for name in ("matrix", "range", "siting", "transfer"):
        if found := getattr(probe, name):
            yield name, f"{found['value']} ({ORIGINS[found['from']]})"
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
